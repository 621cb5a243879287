"""Digests of source code, which tell when compiled kernels and saved tables have gone stale."""

import hashlib
import inspect
import re
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(rb"\n(?:from|import) recpfn\.([\w.]+)(?: import (\w+))?")
# These only raise errors, store files or schedule work, so no result depends on them.
IRRELEVANT = {
    PACKAGE / name
    for name in ("errors.py", "io/files.py", "_native/cache.py", "_native/digests.py", "_native/resources.py")
}


def source_digest(*definitions: Any) -> str:
    """Return a digest of the files of these functions or classes, and of all that they import from this package.

    Only imports at the top of a file count. A definition that has no file raises OSError.
    """
    return _digest(tuple(Path(inspect.getfile(definition)) for definition in definitions))


def files_behind(*files: Path) -> set[Path]:
    """Return these files, and all the files of the package that they import, however indirectly."""
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        path = waiting.pop()
        if path not in found and path not in IRRELEVANT:
            found.add(path)
            waiting += _imports_of(path)
    return found


@cache
def _digest(files: tuple[Path, ...]) -> str:
    digests = sorted(_file_digest(path) for path in files_behind(*files))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _file_digest(path: Path) -> bytes:
    return hashlib.sha256(_source(path)).digest()


@cache
def _imports_of(path: Path) -> list[Path]:
    imports = IMPORT.findall(b"\n" + _source(path))
    modules = [dotted for module, name in imports for dotted in (module, b"%s.%s" % (module, name))]
    return [file for file in map(_file_of, modules) if file]


@cache
def _file_of(module: bytes) -> Path | None:
    file = PACKAGE / f"{module.decode().replace('.', '/')}.py"
    return file if file.is_file() else None
