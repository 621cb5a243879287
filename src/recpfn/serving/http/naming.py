"""From item numbers to the ids and titles that replies hold, and from a search's words to items."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.items import search_text, without_case_or_accents
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.questions.rerank import Reranked
from recpfn.engine.ranking.ranked import EXPLORED, SOURCES
from recpfn.engine.snapshot import Snapshot
from recpfn.site.interleaving import Interleaved
from recpfn.site.pages import Placed, column_values, ranked_of

Reply = dict[str, Any]

MOST_KEPT_NAMES = 50_000  # a catalogue up to this size is also held as Python's strings, which are quicker to pick


def name_items(snapshot: Snapshot, items: Sequence[int] | np.ndarray) -> list[Reply]:
    """Return each item's id and title."""
    return [{"item_id": item, "title": title} for item, title in _live_names(snapshot, np.asarray(items, np.int64))]


def name_products(snapshot: Snapshot, products: Sequence[int] | np.ndarray) -> list[Reply]:
    """Do as `name_items`, for numbers as the scorer knows them."""
    if snapshot.products is None:
        return name_items(snapshot, products)
    names = _names(snapshot.products.data, np.asarray(products, np.int64))
    return [{"item_id": product, "title": title} for product, title in names]


def suggestions(snapshot: Snapshot, placed: Placed, columns: Sequence[str] = ()) -> list[Reply]:
    """Return the rows of some lists, with these columns of the catalogue."""
    ranked = ranked_of(placed)
    names = _live_names(snapshot, np.maximum(ranked.items, 0))
    figures = zip(names, ranked.ranks.tolist(), ranked.scores.tolist(), ranked.sources.tolist(), strict=True)
    rows: list[Reply] = [
        {"item_id": item, "title": title, "score": score, "rank": rank, "source": SOURCES[source]}
        for (item, title), rank, score, source in figures
    ]
    for row in np.flatnonzero(ranked.sources == EXPLORED).tolist():
        rows[row]["propensity"] = float(ranked.propensities[row])
    if isinstance(placed, Reranked):
        for row, item in zip(np.flatnonzero(ranked.items < 0).tolist(), placed.unknown, strict=True):
            rows[row] |= {"item_id": item, "title": None}
    elif isinstance(placed, Grouped):
        for suggestion, group, rank in zip(rows, placed.groups, placed.group_ranks.tolist(), strict=True):
            suggestion |= {"group": str(group), "group_rank": rank}
    elif isinstance(placed, Interleaved):
        for suggestion, arm in zip(rows, placed.teams, strict=True):
            suggestion["arm"] = arm
    for name, values in column_values(snapshot.catalogue, columns, ranked.items.tolist()).items() if columns else ():
        for suggestion, value in zip(rows, values, strict=True):
            suggestion.setdefault("columns", {})[name] = value
    return rows


def search(snapshot: Snapshot, words: str, limit: int) -> list[Reply]:
    """Return the items whose title or id holds every word. Exact ids come first, then exact titles."""
    data = snapshot.data
    catalogue = snapshot.catalogue
    titles = catalogue.all_titles
    text = search_text(titles, data.items.text) if catalogue.has_edited_titles else data.item_info.search_text
    items = data.cache.get_or_compute(
        "by sales", lambda: np.argsort(-data.events.popularity(len(data.items)), kind="stable")
    )
    wanted = without_case_or_accents(pl.Series([words.strip()]))[0]
    for word in wanted.split():
        items = items[text.gather(items).str.contains(word, literal=True).to_numpy()]
    if wanted:
        is_title = without_case_or_accents(titles.gather(items).fill_null("")) == wanted
        is_id = without_case_or_accents(data.items.text.gather(items)) == wanted
        items = items[np.lexsort((~is_title.to_numpy(), ~is_id.to_numpy()))]
    matches = name_items(snapshot, items[:limit])
    for match, item in zip(matches, items, strict=False):
        if not catalogue.is_offered[item]:
            match["removed"] = True
    return matches


def _live_names(snapshot: Snapshot, items: np.ndarray) -> list[tuple[str, str | None]]:
    """Return each item's id and title, which may have been posted since the dataset was made."""
    names = _names(snapshot.data, items)
    if not snapshot.catalogue.has_edited_titles:
        return names
    return [(item, title) for (item, _), title in zip(names, snapshot.catalogue.titles(items.tolist()), strict=True)]


def _names(data: Dataset, items: np.ndarray) -> list[tuple[str, str | None]]:
    ids = data.items.text
    titles = data.item_info.titles
    if len(data.items) > MOST_KEPT_NAMES:
        rows = pl.Series(items.astype(np.uint32))
        return list(zip(ids[rows], titles[rows], strict=True))
    names = data.cache.get_or_compute("names", lambda: list(zip(ids.to_list(), titles.to_list(), strict=True)))
    return [names[item] for item in items.tolist()]
