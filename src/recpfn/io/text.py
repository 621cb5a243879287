"""Bytes to text."""

from collections.abc import Iterator
from pathlib import Path

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.names import option


def pieces_of(path: Path, name: str, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            piece = file.read(limits.LINE_BYTES // 4).removeprefix("\ufeff")
            while piece:
                yield piece
                piece = file.read(limits.LINE_BYTES // 4)
    except LookupError as error:
        raise DataError(f"There is no encoding called {encoding!r}. Try cp1252, latin-1 or utf-16.") from error
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {encoding} text ({error}). "
            f"Name its encoding with {option('encoding')}, such as cp1252 or utf-16."
        ) from error


def read_lines(path: Path, name: str, encoding: str) -> str:
    """In pieces, so that an endless line is refused before it fills the memory."""
    pieces, line = [], 0
    for piece in pieces_of(path, name, encoding):
        line = line + len(piece) if (end := piece.rfind("\n")) < 0 else len(piece) - end - 1
        if line > limits.LINE_BYTES:
            raise DataError(f"{name} has a line past the limit of {limits.LINE_BYTES:,} bytes. Give one record a line.")
        pieces.append(piece)
    return "".join(pieces)
