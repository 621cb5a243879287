"""From bytes to text."""

from collections.abc import Iterator
from pathlib import Path

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.names import option


def pieces_of(path: Path, name: str, encoding: str) -> Iterator[str]:
    """Yield a file's text in small pieces, without a byte order mark."""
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


def blocks_of_lines(path: Path, name: str, encoding: str, size: int) -> Iterator[str]:
    """Yield a file's text in blocks of about `size` characters, each of which ends with a line.

    An endless line is refused before it fills the memory.
    """
    pieces: list[str] = []
    n_held = 0
    line_length = 0
    for piece in pieces_of(path, name, encoding):
        end = piece.rfind("\n") + 1
        line_length = len(piece) - end if end else line_length + len(piece)
        if line_length > limits.LINE_BYTES:
            raise DataError(f"{name} has a line past the limit of {limits.LINE_BYTES:,} bytes. Give one record a line.")
        n_held += len(piece)
        if n_held >= size and end:
            yield "".join([*pieces, piece[:end]])
            pieces = [piece[end:]]
            n_held = line_length
        else:
            pieces.append(piece)
    if n_held:
        yield "".join(pieces)
