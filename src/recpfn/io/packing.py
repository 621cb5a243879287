"""Packed files, unpacked to disk. One that would pass a limit is refused before it takes the room."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from xopen import xopen

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.names import listing, option
from recpfn.io.parts import in_natural_order, is_data

STREAMS: dict[str, Any] = {".gz": "gz", ".gzip": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst", ".zstd": "zst"}
LAKE_FILE = r"(^|/)(_delta_log|\.hoodie)/|\.metadata\.json$"
PIECE = 1 << 20  # bytes


@contextmanager
def unpack(path: Path, name: str) -> Iterator[Path]:
    """Yield a compressed file, unpacked. It does not state its size, so that is projected from what has been read."""
    size = path.stat().st_size
    with tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
        with path.open("rb") as raw, (copy := Path(folder, "part")).open("wb") as file:
            try:
                with xopen(raw, "rb", threads=0, format=STREAMS[PurePath(name).suffix.lower()]) as stream:
                    while piece := stream.read(PIECE):
                        file.write(piece)
                        if file.tell() > limits.RATIO_FROM_BYTES:
                            check_unpacked(name, file.tell() * size // max(raw.tell(), 1), size)
            except DataError:
                raise
            except Exception as error:  # each codec has an error of its own
                raise DataError(f"{name} cannot be read: {error}") from error
        yield copy


def members(path: Path, name: str, chosen: str | None) -> Iterator[tuple[Path, str]]:
    """Yield each file of a zip archive in turn, with its name there, which never becomes a path here."""
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
            names = [member for member in in_natural_order(archive.namelist()) if member[-1] != "/" and is_data(member)]
            if any(re.search(LAKE_FILE, member) for member in archive.namelist()):
                raise DataError(f"{name} holds a Delta, Hudi or Iceberg table, with deleted rows. Unpack it first.")
            wanted = [
                member for member in names if chosen in (None, member, PurePath(member).name, PurePath(member).stem)
            ]
            if not wanted:
                raise DataError(f"{name} holds these files: {listing(names)}. Choose one with {option('table')}.")
            check_unpacked(name, sum(archive.getinfo(member).file_size for member in wanted), path.stat().st_size)
            for member in wanted:
                with archive.open(member) as packed, (copy := Path(folder, "part")).open("wb") as file:
                    shutil.copyfileobj(packed, file)
                yield copy, member
    except DataError:
        raise
    except Exception as error:  # a codec's, or a password that is needed
        raise DataError(f"{name} cannot be read: {error}") from error


def check_unpacked(name: str, size: int, packed: int, limit: int | None = None) -> None:
    most = min(limit or limits.UNPACKED_BYTES, max(limits.RATIO_FROM_BYTES, limits.PACKING_RATIO * packed))
    if size > most:
        raise DataError(f"{name} unpacks to more than the limit of {most:,} bytes. Give it as plain CSV or Parquet.")


def check_cells(name: str, cells: int, packed: int) -> None:
    if cells > (most := max(limits.RATIO_FROM_CELLS, limits.CELLS_PER_BYTE * packed)):
        raise DataError(f"{name} unpacks to more than the limit of {most:,} cells for its size. Is it damaged?")
