"""Tables 7 and 8 and Figure 3: one query in which the context decides."""

from collections.abc import Iterator

import polars as pl

from benchmarks.paper.lab import Lab
from benchmarks.tables import Row


def case(lab: Lab) -> Iterator[Row]:
    """Tables 7 and 8, on Movies: the first query of 3 to 6 items that the transformer gets right only with supports."""
    [log] = lab.logs(("amazon18_movies",))
    trial = lab.trial(log).but(exclude_seen=True)  # as in the paper's example
    models = {name: lab.fit(log, name) for name in ("transformer", "evidence", "embknn")}
    models["transformer, no supports"] = lab.fit(log, "transformer", supports=0)
    lists = {name: trial.lists(fitted, 3) for name, fitted in models.items()}
    titles = models["embknn"].titles
    right = {name: set(found.join(trial.targets, ["query_id", "item_id"])["query_id"]) for name, found in lists.items()}
    helped = right["transformer"] - right["transformer, no supports"]
    harmed = right["transformer, no supports"] - right["transformer"]
    first = set(lists["transformer"].filter(rank=1).join(trial.targets, ["query_id", "item_id"])["query_id"])
    short = set(trial.histories["query_id"].value_counts().filter(pl.col("count").is_between(3, 6))["query_id"])
    query = min(trial.targets["query_id"], key=lambda q: (q not in helped, q not in first, q not in short, q))

    def items(frame: pl.DataFrame) -> list[str]:
        return frame.filter(query_id=query)["item_id"].to_list()

    def row(what: str, found: list[str]) -> Row:
        return {"what": what, "items": "; ".join(titles.get(item, item)[:45].replace("|", "/") for item in found)}

    yield row("history", items(trial.histories))
    yield row("answer", items(trial.targets))
    yield from (row(name, items(found)) for name, found in lists.items())
    explanation = models["transformer"].explain(
        items(trial.histories), items(lists["transformer"])[0], plot=lab.work / "case.png"
    )
    yield from (row(f"support {n}", support) for n, support in enumerate(explanation.sequences[:4], 1))
    yield {
        "what": f"of {trial.targets.height} queries",
        "items": f"supports bring {len(helped)} answers into the top 3, and push {len(harmed)} out",
    }
