"""One of recpfn's models on one race, in a process of its own: python -m benchmarks.race.ours FOLDER NAME NETWORK."""

import json
import os
import sys
import tempfile
from pathlib import Path
from time import process_time

import polars as pl

from benchmarks.peers.record import write_result
from benchmarks.race.course import OURS
from recpfn import RecPFN, read_items
from recpfn.data.encoder import encode
from recpfn.io.files import cache_path


def run(folder: Path, name: str, network: str) -> None:
    course = json.loads((folder / "course.json").read_bytes())
    model = RecPFN(network, calibrate=name == "evidence") if name in OURS else RecPFN(name)
    items = read_items(folder / "items.parquet") if (folder / "items.parquet").exists() else None
    details = {}
    if items is not None and name == "evidence" and network != "evidence":  # the lexical encoder is timed with the fit
        started = process_time()
        encode(list(items.titles.values()))
        details["encoding_seconds"] = process_time() - started
    histories = pl.read_parquet(folder / "histories.parquet")
    options = {"exclude_seen": course["exclude_seen"], "at": course["asked_at"], "on_unknown": "ignore"}

    started = process_time()
    model.fit(folder / "context.parquet", items)
    model.recommend_next(histories.filter(query_id=histories["query_id"][0]), **options)
    first = process_time()
    lists = model.recommend_next(histories, **options)
    speed = histories["query_id"].n_unique() / (process_time() - first)
    lists.write_parquet(folder / f"{name}.parquet")
    write_result(folder, name, first - started, speed, details)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_path()))
        if sys.argv[2] == "evidence":  # so that the encoding is timed in full
            os.environ["RECPFN_CACHE"] = empty_cache
        run(Path(sys.argv[1]), *sys.argv[2:])
