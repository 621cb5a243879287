"""Addresses of databases and remote files, and how they are shown without their secrets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from recpfn.errors import DataError, needing_extra

SCHEME = re.compile(r"([a-zA-Z][\w+.:-]+)://")
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
SHORTEST_SECRET = 3  # characters. Hiding a shorter one would garble a message, and so give it away


def scheme_of(address: object) -> str | None:
    return found[1].lower() if isinstance(address, str) and (found := SCHEME.match(address)) else None


def is_database(address: object) -> bool:
    """Tell whether a URL is for SQLAlchemy, as any is whose scheme is no file system's."""
    if (scheme := scheme_of(address)) is None:
        return False
    import fsspec

    return scheme.partition("::")[0] not in fsspec.available_protocols()


def redact(address: object) -> str:
    """Return an address for messages, without its password and its query string, which may hold one."""
    text = str(address)
    if not re.search(r"\w:/", text[1:]):
        return text
    return re.sub(r"\?\w+=[^#]*", "", re.sub(r"(:/+[^:/@]*):.*@", r"\1:***@", text, flags=re.DOTALL))


@contextmanager
def report_errors(address: str, action: str) -> Iterator[None]:
    """Turn what a driver raises into a DataError that holds no secret, and has no cause that could."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(failure_message(address, action, error)) from None


def failure_message(address: str, action: str, error: Exception) -> str:
    """Describe a driver's error without the secrets that the address holds."""
    message = " ".join(str(getattr(error, "orig", None) or error).split())[:400] or type(error).__name__
    secrets = re.findall(r"://[^:/@]*:(.*)@", address)
    secrets += re.findall(r"(?i)[?&][^=&]*(?:pass|pwd|secret|token|key|sig|connect)[^=&]*=([^&#]*)", address)
    for secret in {form for written in secrets for form in (written, unquote(written))}:
        message = message.replace(secret, "***") if len(secret) >= SHORTEST_SECRET else message
    return f"{redact(address)} cannot be {action}: {message}"


def file_system(address: str) -> tuple[Any, str]:
    """Return an address's fsspec file system, and its path there. It finds credentials as the provider's tools do."""
    import fsspec

    if (scheme := str(scheme_of(address))) in EXTRAS:
        with needing_extra(EXTRAS[scheme]):
            __import__({"s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs"}[EXTRAS[scheme]])
    return fsspec.core.url_to_fs(address, use_listings_cache=False, skip_instance_cache=True)
