"""The routes that take events and other changes. Each change is checked, and is on disk when its route returns."""

import asyncio
from collections.abc import Awaitable
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from recpfn.serving.http import messages, replies
from recpfn.serving.http.direct_routes import SET_ITEMS, post_items
from recpfn.serving.http.posting import clean_events, unknown_columns, unknown_in_events, unknown_items
from recpfn.serving.http.service import Service
from recpfn.serving.journal.entries import Operation

NOTICE: dict[int | str, dict[str, Any]] = {200: {"model": replies.Notice, "description": "Done, but something is new."}}
Wait = Annotated[bool, Query(description="Answer only when the folder is saved with it.")]


class AnyText(PathConvertor):
    """Matches the rest of a path. Starlette's own stops at a line break, which an id may hold."""

    regex = r"[\s\S]*"


register_url_convertor("recpfn_id", AnyText())


async def unless_stopping(refresh: Awaitable[None]) -> None:
    """Wait for a refresh. A stop cancels the request, which then gets a 503."""
    try:
        await refresh
    except asyncio.CancelledError:
        raise HTTPException(503, "The service is stopping. Nothing that was acknowledged is lost.") from None


def add_routes(app: FastAPI, service: Service) -> None:
    async def wait_if_asked(wait: bool, number: int) -> None:
        if wait:
            await unless_stopping(service.refresher.wait_for(number))

    @app.post("/events", response_model_exclude_defaults=True)
    async def add_events(body: messages.Events) -> replies.Receipt:
        """Events, which count in each user's next answer. They are cleaned with the options of the fit."""
        service.refuse_if_full()
        snapshot = service.live.snapshot
        events = await asyncio.to_thread(clean_events, snapshot, body.events, service.log.keeps is not None)
        accepted = await service.live.add_events(events)
        service.metrics.events.inc(accepted)
        return replies.Receipt(
            accepted=accepted,
            repeated=len(events) - accepted,
            dropped=sum(not event.change.values for event in events),
            unknown=unknown_in_events(snapshot, body.events, events),
        )

    @app.post("/users/merge", status_code=204)
    async def merge_users(merge: messages.Merge, wait: Wait = False) -> None:
        """A guest has logged in. Their history is the account's from the next answer on."""
        service.refuse_if_full()
        await wait_if_asked(wait, await service.browsers.merge(str(merge.guest_id), str(merge.user_id)))

    @app.post("/users", status_code=204, responses=NOTICE)
    async def set_users(body: messages.Users, wait: Wait = False) -> Response:
        """Users' columns. Those that each names replace the user's own."""
        service.refuse_if_full()
        data = service.live.snapshot.data
        known = [*data.segment_columns, *(() if data.user_table is None else data.user_table.columns)]
        names = (name for user in body.users for name in user.columns)
        unknown = replies.Unknown(columns=unknown_columns(names, known))
        number = await service.live.add(*(Operation("user", str(user.user_id), user.cells) for user in body.users))
        await wait_if_asked(wait, number)
        return replies.notice_of(unknown)

    @app.delete("/users/{user_id:recpfn_id}", status_code=202, response_class=Response)
    async def remove_user(user_id: messages.Id, wait: Wait = False) -> None:
        """Forget a user. Their history is gone at once, and the folder follows in a refresh that starts now."""
        async with service.removing:
            await service.live.be_current()
            if service.live.is_last_user(str(user_id)):
                raise HTTPException(409, "Without this user there would be no events.")
            number = await service.live.add(Operation("remove user", str(user_id), {}))
        await wait_if_asked(wait, number)

    @app.post(SET_ITEMS.path, status_code=204, responses=NOTICE)
    async def set_items(body: messages.Items, wait: Wait = False) -> Response:
        """Items' columns. Those that each names replace the item's own at once. A new item starts a refresh."""
        number, unknown = await post_items(service, body)
        await wait_if_asked(wait, number)
        return replies.notice_of(unknown)

    @app.delete("/items/{item_id:recpfn_id}", status_code=204, responses=NOTICE)
    async def remove_item(item_id: messages.Id, wait: Wait = False) -> Response:
        """Never offer an item again. It leaves the answers at once."""
        unknown = replies.Unknown(items=unknown_items(service.live.snapshot, [item_id]))
        await wait_if_asked(wait, await service.live.add(Operation("remove item", str(item_id), {})))
        return replies.notice_of(unknown)

    @app.post("/refresh", status_code=204)
    async def refresh() -> None:
        """Take in all events and adapt to the log anew, as a fit does. It returns when that is saved."""
        await unless_stopping(service.refresher.refresh())
