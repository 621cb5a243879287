"""Events and other changes. Each is on disk when its route returns."""

import asyncio
from typing import Annotated

from fastapi import FastAPI, HTTPException, Query, Response
from prometheus_client import Counter

from recpfn.serving import messages as m
from recpfn.serving.journal import Change
from recpfn.serving.posting import posted
from recpfn.serving.service import Service

MOST_PENDING = 1_000_000  # entries that the tables do not hold yet
Wait = Annotated[bool, Query(description="Answer only when the folder is saved with it.")]


def add_routes(app: FastAPI, service: Service, events_counted: Counter) -> None:
    live, removing = service.live, asyncio.Lock()

    def check_room() -> None:
        if live.pending.count >= MOST_PENDING:
            raise HTTPException(429, f"{MOST_PENDING:,} events are waiting for a refresh.", {"Retry-After": "60"})

    async def done(number: int, wait: bool) -> None:
        if wait:
            await service.refresher.wait_for(number)

    @app.post("/events")
    async def add_events(body: m.Events) -> m.Receipt:
        """Part of each user's next answer. They are cleaned with the options of the fit."""
        check_room()
        events = await asyncio.to_thread(posted, live.snapshot, body.events, service.log.keeps is not None)
        events_counted.inc(accepted := await live.add_events(events))
        return m.Receipt(accepted=accepted, repeated=len(events) - accepted)

    @app.post("/users/merge", status_code=204)
    async def merge_users(merge: m.Merge, wait: Wait = False) -> None:
        """A guest has logged in: their history is the account's from the next answer on."""
        check_room()
        await done(await live.add(Change("merge", str(merge.user_id), {"guest": merge.guest_id})), wait)

    @app.post("/users", status_code=204)
    async def set_users(body: m.Users, wait: Wait = False) -> None:
        """The columns that each names replace the user's own."""
        check_room()
        await done(await live.add(*(Change("user", str(own.user_id), own.cells) for own in body.users)), wait)

    @app.delete("/users/{user_id:path}", status_code=202, response_class=Response)
    async def remove_user(user_id: m.Id, wait: Wait = False) -> None:
        """Their history is gone at once. The tables and the folder follow, in a refresh that starts now."""
        async with removing:
            await live.be_current()
            if live.is_last_user(str(user_id)):
                raise HTTPException(409, "Without this user there would be no events.")
            number = await live.add(Change("remove user", str(user_id), {}))
        await done(number, wait)

    @app.post("/items", status_code=204)
    async def set_items(body: m.Items, wait: Wait = False) -> None:
        """The columns that each names replace the item's own, at once. A new item starts a refresh."""
        check_room()
        await done(await live.add(*(Change("item", str(own.item_id), own.cells) for own in body.items)), wait)

    @app.delete("/items/{item_id:path}", status_code=204)
    async def remove_item(item_id: m.Id, wait: Wait = False) -> None:
        """It leaves the answers at once, for good."""
        await done(await live.add(Change("remove item", str(item_id), {})), wait)

    @app.post("/refresh", status_code=204)
    async def refresh() -> None:
        """Take in all events and read the log anew, as a fit does. Returns when that is saved."""
        await service.refresher.refresh()
