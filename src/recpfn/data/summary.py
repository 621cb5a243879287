"""What was understood of a log and its catalogue, and advice where a default is probably wrong."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recpfn.data.catalogue import ID, Catalogue
from recpfn.data.dataset import Dataset
from recpfn.data.events import EventLog
from recpfn.data.ids import NO_USER
from recpfn.data.names import USUAL
from recpfn.data.neural_encoder import MINILM
from recpfn.data.times import describe_moment
from recpfn.io.names import listing, plain

NEW_SHARE = 0.05  # of the items, from which the encoder matters
IDENTITY = ("user_id", "item_id", "timestamp", "event_type", "order_id")


@dataclass(frozen=True)
class Summary:
    facts: dict[str, str]
    advice: list[str]


def summarise(log: EventLog, catalogue: Catalogue | None = None) -> Summary:
    data = Dataset.of(log.frame, None if catalogue is None else catalogue.frame)
    histories, report, lengths = data.histories, log.report, data.histories.lengths
    logged = histories.popularity(len(data.items)) > 0
    repeats = 1 - log.frame.select("user_id", "item_id").n_unique() / len(log)
    titled = data.titles.is_not_null().to_numpy()[logged].mean()
    facts = {f"{role} column": name for role, name in report.columns.items()}
    facts |= {
        "unused columns": ", ".join(report.unused_columns) or "none",
        "rows": f"{report.rows:,}",
        **{f"dropped: {reason}": f"{count:,}" for reason, count in report.dropped.items()},
        "events": f"{len(log):,}",
        "users": f"{len(lengths):,}",
        "items": f"{logged.sum():,} with events, {(~logged).sum():,} without",
        "history lengths": f"median {np.median(lengths):g}, mean {lengths.mean():.1f}, longest {lengths.max():,}",
        "repeats": f"{repeats:.0%} of events are of an item that the user had before",
        "text coverage": f"{titled:.0%} of the items with events",
        "time span": "no time column: file order",
    }
    ties = 0.0
    if histories.times is not None:
        steps = np.diff(histories.owners) == 0
        ties = (np.diff(histories.times) == 0)[steps].sum() / max(steps.sum(), 1)
        facts["time span"] = f"{describe_moment(histories.times.min())} to {describe_moment(histories.times.max())}"
        facts["ties"] = f"{ties:.0%} of steps have the same time as the event before"
    if catalogue is not None:
        facts["catalogue text"] = " + ".join(catalogue.text_columns) or "none"

    def unused(role: str) -> list[str]:
        return [name for name in report.unused_columns if any(plain(name) in tier for tier in USUAL[role])]

    events, options = log.frame, log.options
    if data.event_types:
        counts = events["event_type"].drop_nulls().value_counts(sort=True).head(10)
        facts["event types"] = ", ".join(f"{kind} ({count:,})" for kind, count in counts.iter_rows())
    if "order_id" in events.columns:
        facts["orders"] = f"{events['order_id'].drop_nulls().n_unique():,}"
    if "disliked" in events.columns:
        facts["dislikes"] = f"{events['disliked'].sum():,}"
    if data.segment_columns:
        facts["columns of users"] = ", ".join(data.segment_columns)
    has_returns = "quantity" in events.columns and (events["quantity"] < 0).any() and not options.returns
    has_ratings = "rating" in events.columns and options.liked_from is None and options.minimum is None
    titles = data.titles.filter(~logged).drop_nulls()
    is_new = len(titles) > NEW_SHARE * len(logged)
    placeholders = log.frame.filter(pl.col("user_id").is_in(NO_USER))["user_id"]
    duplicates = (
        len(log) - events.select(pl.col(f"^({'|'.join(IDENTITY)})$")).n_unique() if histories.times is not None else 0
    )
    mismatched = catalogue is not None and not logged[data.items.numbers(catalogue.frame[ID])].any()
    no_user = listing(placeholders.unique().sort())
    advice = {
        "Many events are repeats, but seen items are left out by default. Pass --include-seen.": repeats > 0.15,
        "Most events come in baskets. Name the order column with --order, so that lines count as sets.": (
            ties > 0.5 and "order_id" not in events.columns
        ),
        "There is no time column. If the rows are not oldest first, name one with --time.": histories.times is None,
        "Rows with no user were dropped. Pass --guests to keep them under their invoice or session.": (
            "no user" in report.dropped and (unused("guests") or "order" in report.columns)
        ),
        f"{no_user} is read as one user. If it means no user, pass it to --missing.": len(placeholders),
        f"There are exact duplicates ({duplicates:,}). --drop-duplicates drops them.": duplicates,
        "Every rating counts as a like. Pass --liked-from 4 to make lower ones speak against their item.": has_ratings,
        "Negative quantities count as purchases. Pass --returns to make them speak against their item.": has_returns,
        "There are several event types. Pass --target to predict one, and --dislike for any that is negative.": (
            len(data.event_types) > 1
        ),
        f"{len(titles):,} items have a title and no events. The default encoder goes by spelling, and finds fewer of "
        f"those, above all with short titles. A neural one finds more: --encoder {MINILM}": is_new,
        f"One user has {lengths.max():,} events. If that is a bot, pass --max-user-events.": (
            lengths.max() > max(1000, 20 * np.quantile(lengths, 0.95))
        ),
        "No id in the catalogue is in the log. Name its id column with --items-id.": mismatched,
        "Under half of the items have text. Titles help with rare and new items: see --items.": titled < 0.5,
        "Most users have one event, which shows no order. Check the user column.": np.median(lengths) < 2,
    }
    return Summary(facts, [sentence for sentence, applies in advice.items() if applies])
