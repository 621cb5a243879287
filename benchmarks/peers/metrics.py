"""RecTools' own metrics on the default model's lists: python -m benchmarks.peers.metrics FOLDER ..."""

import json
import sys
from pathlib import Path

import pandas as pd
from rectools.metrics import MRR, NDCG, HitRate

METRICS = {"hr@10": HitRate(10), "ndcg@10": NDCG(10, divide_by_achievable=True), "mrr@10": MRR(10)}

if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        frames = [pd.read_parquet(folder / f"{name}.parquet") for name in ("evidence", "targets")]
        lists, targets = (frame.rename(columns={"query_id": "user_id"}) for frame in frames)
        values = {name: float(metric.calc(lists, targets)) for name, metric in METRICS.items()}
        (folder / "metrics-by-rectools.json").write_text(json.dumps(values), encoding="utf-8")
