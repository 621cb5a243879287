"""What recpfn raises and warns about when the input is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager


class DataError(ValueError):
    """The input cannot be used. The message names the cause and, where there is one, the remedy."""


class DataWarning(UserWarning):
    """The input was used, but not all of it, or not in the way the caller may expect."""


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DataError(f"This needs {error.name}. Install the extra: in a clone, pip install '.[{name}]'") from error


@contextmanager
def needing_full_package(what: str) -> Iterator[None]:
    """Around the imports that recpfn-slim lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DataError(
            f"{what} needs {error.name}, which recpfn-slim lacks. Install the full package: in a clone, pip install ."
        ) from error
