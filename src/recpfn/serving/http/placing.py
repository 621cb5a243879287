"""Filling a placement for one visitor, whether the shop's server asks or a browser."""

from typing import NamedTuple

from fastapi import HTTPException

from recpfn.serving.http import answers
from recpfn.serving.http.messages import Visitor
from recpfn.serving.http.naming import Reply
from recpfn.serving.http.service import Service
from recpfn.serving.journal.answer_log import Paging
from recpfn.serving.journal.pending import Person
from recpfn.site.placements import Assignment
from recpfn.site.slots import Slot


class FilledPage(NamedTuple):
    """For each slot of a placement: the slot as the user's arm has it, its list, and that arm. And which page it is."""

    slots: dict[str, Slot]
    lists: dict[str, list[Reply]]
    assignments: dict[str, Assignment]
    paging: Paging


async def fill_placement(
    service: Service, name: str, visitor: Visitor, person: Person | None, is_public: bool = False
) -> FilledPage:
    """Fill a slot or a page. `person` is the history of the visitor's user, if they name one."""
    if (site := service.site.placements) is None:
        raise HTTPException(404, "The service was started without --placements.")
    log = service.log
    user = None if visitor.user_id is None else str(visitor.user_id)
    entered = await log.find_entered_arms(user)
    slots = site.slots_of(name, user, entered)
    resting = await log.find_resting(user, slots, visitor.offset)
    explores = any(arm.rules.get("explore") for slot in slots.values() for arm in (slot, *slot.variants.values()))
    paging = Paging(visitor.offset, answers.list_key(visitor, name) if explores else None)
    exposure = await log.find_exposure(paging)
    lists = await service.in_thread(
        answers.place, service.live.snapshot, slots, visitor, person, resting, exposure, is_public
    )
    return FilledPage(slots, lists, {slot: site.arm_of(slot, user, entered) for slot in slots}, paging)
