"""Filling a page for one visitor: each slot in turn, with no item twice."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.arguments import Context, Id, Ids, Moment, Results, Where
from recpfn.dataset.live_catalogue import LiveCatalogue
from recpfn.dataset.sequences import NO_ITEMS
from recpfn.engine.answering import answer
from recpfn.engine.changing import as_baseline
from recpfn.engine.frames import list_columns, reranked_frame
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.questions.rerank import Reranked
from recpfn.engine.ranking.ranked import Ranked
from recpfn.engine.request import Exposure, Request
from recpfn.engine.resolving import target_numbers, with_carts
from recpfn.engine.rules import parse_rules
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects, of_anonymous, of_items, of_users
from recpfn.errors import DataError
from recpfn.io.names import option, plain
from recpfn.model.scorer import EvidenceScorer
from recpfn.site.interleaving import Interleaved, interleave
from recpfn.site.placements import Placements
from recpfn.site.slots import Slot

LIST_COLUMNS = ("slot", "item_id", "score", "rank", "source", "group", "group_rank", "arm")
TITLE = "title"


class Visit(NamedTuple):
    """What a page knows beside its user."""

    item: Ids | None = None
    cart: Ids | None = None
    found: Results | None = None
    context: Context | None = None
    at: Moment | None = None
    where: Where | None = None  # which must hold beside each slot's own
    offset: int | None = None
    exposure: Exposure | None = None
    is_public: bool = False  # whether a browser asks


Placed = Ranked | Grouped | Reranked | Interleaved


def fill_page(
    snapshot: Snapshot,
    slots: Mapping[str, Slot],
    user: Subjects | None,
    visit: Visit,
    resting: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Placed]:
    """Return each slot's list. An earlier slot has the first choice, and `resting` items are left out of theirs."""
    added_rules = parse_rules({"where": visit.where, "offset": visit.offset})

    def fill(name: str, slot: Slot, left_out: np.ndarray) -> Placed:
        if slot.needs and getattr(visit, slot.needs) is None:
            raise DataError(f"The slot {name} asks {slot.question!r}, so it needs {option(slot.needs)}.")
        rules = _combine_rules(slot.request.rules, added_rules)
        is_public = visit.is_public or slot.question == "cart"
        request = slot.request.replace(rules=rules, shown=left_out, exposure=visit.exposure, is_public=is_public)
        return _fill_slot(snapshot, slot, request, user, visit)

    page: dict[str, Placed] = {}
    shown = NO_ITEMS
    for name, slot in slots.items():
        left_out = shown
        if resting and resting.get(name):
            left_out = np.append(shown, [snapshot.item_ids.number(item) for item in resting[name]]).astype(np.int32)
        left_out = left_out[left_out >= 0]
        # `fill` must not call itself: a recursive closure is a reference cycle, which keeps the snapshot in memory.
        if slot.interleave and user is not None and user.names:
            lists = {arm: ranked_of(fill(name, variant, left_out)) for arm, variant in slot.variants.items()}
            page[name] = interleave(lists, str(user.names[0]))
        else:
            page[name] = fill(name, slot, left_out)
        shown = np.concatenate([shown, ranked_of(page[name]).items])
    return page


def _combine_rules(rules: Mapping[str, Any], added: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return parsed rules with some more. An added filter must hold too, and any other rule replaces its namesake."""
    if not added:
        return rules
    combined = {**rules, **added}
    if "where" in rules and "where" in added:
        combined["where"] = [*rules["where"], *added["where"]]
    return combined


def ranked_of(placed: Placed) -> Ranked:
    return placed if isinstance(placed, Ranked) else placed.ranked


def placement_frame(snapshot: Snapshot, site: Placements, name: str, user: Id | None, visit: Visit) -> pl.DataFrame:
    """Fill a slot or a page for one of the log's users, or for an anonymous visitor, and return it as a frame."""
    visitor = None
    if user is not None:
        visitor = of_users(snapshot, [user])
        visitor = visitor._replace(names=visitor.keys.to_list())
    slots = site.slots_of(name, None if visitor is None else visitor.keys[0])
    return _page_frame(snapshot, slots, fill_page(snapshot, slots, visitor, visit))


def _page_frame(snapshot: Snapshot, slots: Mapping[str, Slot], page: Mapping[str, Placed]) -> pl.DataFrame:
    """Return a page's lists as one frame. A slot's groups, interleaved arms and catalogue columns come last."""
    frames = []
    for name, placed in page.items():
        if isinstance(placed, Reranked):
            frame = reranked_frame(snapshot, placed)
        else:
            frame = pl.DataFrame(list_columns(snapshot, ranked_of(placed)))
        if isinstance(placed, Grouped):
            frame = frame.with_columns(group=placed.groups.cast(pl.String), group_rank=placed.group_ranks)
        if isinstance(placed, Interleaved):
            frame = frame.with_columns(arm=pl.Series(placed.teams, dtype=pl.String))
        frame = frame.select(pl.lit(name).alias("slot"), pl.all())
        items = ranked_of(placed).items.tolist()
        for column, values in column_values(snapshot.catalogue, slots[name].columns, items).items():
            label = f"catalogue_{column}" if column in LIST_COLUMNS else column
            frame = frame.hstack([pl.Series(label, values, pl.String)])
        frames.append(frame)
    return pl.concat(frames, how="diagonal_relaxed")


def check_placements(snapshot: Snapshot, placements: Placements) -> None:
    """Fill every slot once in each of its arms, and so refuse rules that name what the catalogue or the log lacks.

    It also does all that a slot's first visitor would otherwise wait for.
    """
    data = snapshot.data
    visit = Visit(item=[data.items.text[int(data.events.settled_popularity.argmax())]], cart=[], found=[])
    user = of_users(snapshot, [data.users.text[0]]) if len(data.users) else None
    for name, slot in placements.slots.items():
        try:
            for variant in (slot, *slot.variants.values()):
                column_values(snapshot.catalogue, variant.columns, [])
                fill_page(snapshot, {name: variant}, None, visit)
                if variant.show == "recpfn":
                    request = variant.request
                    snapshot.scorer.prepare(target_numbers(data, request.target), request.within)
                    fill_page(snapshot, {name: variant}, user, visit)
        except DataError as error:
            raise DataError(f"The slot {name}: {error}") from error


def _fill_slot(snapshot: Snapshot, slot: Slot, request: Request, user: Subjects | None, visit: Visit) -> Placed:
    if slot.show == "nothing":
        return Ranked.empty()
    is_ours = slot.show == "recpfn"
    if not is_ours:
        snapshot = as_baseline(snapshot, slot.show)
    if visit.item is not None and slot.is_about_an_item:
        subjects = of_items(snapshot, visit.item)._replace(names=None if user is None else user.names)
        is_personal = is_ours and slot.personal > 0 and isinstance(snapshot.scorer, EvidenceScorer)
        return answer(snapshot, request.replace(at=visit.at), subjects._replace(visitor=user if is_personal else None))

    subjects = user or of_anonymous(snapshot)
    if slot.question == "trending":
        return answer(snapshot, request, subjects)
    request = request.replace(at=visit.at, context=visit.context if is_ours else None)
    if request.question == "groups":
        return answer(snapshot, request, subjects, Grouped)
    if request.question == "rerank":
        return answer(snapshot, request.replace(found=visit.found), subjects, Reranked)
    if slot.question == "search":
        request = request.replace(rules={**request.rules, "allow": _allowed_results(visit.found or (), request)})
    cart = visit.cart if slot.question == "cart" else None
    return answer(snapshot, request, with_carts(snapshot, subjects, cart, request))


def _allowed_results(found: Results, request: Request) -> list[Id]:
    allowed = request.rules.get("allow")
    return [item for item in found if allowed is None or str(item) in map(str, allowed)]


def column_values(catalogue: LiveCatalogue, names: Sequence[str], items: list[int]) -> dict[str, list[str | None]]:
    """Return these items' text in each column, under the name as it was given. The item -1 has none.

    Where no column is named "title", that name stands for the items' titles.
    """

    def stands_for_titles(name: str) -> bool:
        return plain(name) == TITLE and TITLE not in map(plain, catalogue.names)

    return {name: catalogue.titles(items) if stands_for_titles(name) else catalogue.text(name, items) for name in names}
