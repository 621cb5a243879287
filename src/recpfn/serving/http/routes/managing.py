"""The routes that only a manager may use: audiences, experiments, and all that the console shows."""

import asyncio
from contextlib import closing
from typing import Any, Literal

from fastapi import FastAPI, Response

from recpfn.serving.http import answers, console, messages, replies
from recpfn.serving.http.replies import as_json
from recpfn.serving.http.service import Service
from recpfn.serving.http.trial_page import TrialPage
from recpfn.serving.journal.answer_tables import read_log_parts, read_plans, read_starts
from recpfn.serving.journal.journal import Journal
from recpfn.serving.warmup import Goal


def add_routes(app: FastAPI, service: Service) -> None:
    @app.post("/audience", response_model=list[replies.Member])
    async def audience(asked: messages.Campaign) -> Response:
        """The users who are most likely to take an item."""
        await service.admit()
        await service.batcher.adapt_to(Goal.of(asked.target, asked.within))
        return as_json(
            await service.in_thread(answers.audience, service.live.snapshot, asked, dict(service.live.pending.people))
        )

    @app.get("/experiments")
    async def experiments(metric: Literal["purchases", "clicks", "revenue"] = "purchases") -> dict[str, Any]:
        """Each experiment's outcome and each slot's figures, as `recpfn experiment` reports them."""

        def report() -> dict[str, Any]:
            from recpfn.experiments import analyse_parts  # SciPy's statistics take 50 MiB

            with closing(Journal(service.live.folder, service.options.store)) as journal:
                logs = read_log_parts(journal), read_starts(journal)
                found = analyse_parts(*logs, metric=metric, plans=read_plans(journal), log=service.live.snapshot.data)
            return {"experiments": [vars(outcome) for outcome in found.outcomes], "slots": found.slots}

        if not service.log.keeps:
            return {"experiments": [], "slots": []}
        async with service.reading_logs:
            await service.log.flush()
            return await asyncio.to_thread(report)

    @app.get("/set_aside", response_model=list[replies.SetAside])
    async def set_aside() -> Any:
        """The acknowledged changes that could not be applied, each with the reason."""
        return await service.live.in_journal(service.live.journal.entries_set_aside)

    @app.delete("/set_aside", status_code=204)
    async def clear_set_aside() -> None:
        """Delete those changes, once they have been corrected and sent again."""
        await service.live.in_journal(service.live.journal.clear_set_aside, writes=True)
        await service.live.follow()

    @app.get("/console/overview", include_in_schema=False)
    async def overview() -> Response:
        about = await service.in_thread(
            console.overview, service.live.snapshot, service.site.placements, service.site.text
        )
        return as_json(about | {"pending": service.live.pending.count, "problems": service.problems})

    @app.get("/console/values", include_in_schema=False)
    async def values(column: str) -> Response:
        await service.admit()
        return as_json(await service.in_thread(console.common_values, service.live.snapshot, column))

    @app.post("/console/customer", include_in_schema=False)
    async def customer(asked: messages.Customer) -> Response:
        await service.admit()
        return as_json(
            await service.in_thread(console.customer, service.live.snapshot, service.live.person(asked.user_id))
        )

    @app.post("/console/page", include_in_schema=False)
    async def page(trial: messages.Trial) -> Response:
        await service.admit()
        user = None if trial.user_id is None else str(trial.user_id)
        site = service.site.placements or console.PLAIN_SITE
        text = service.site.text or console.PLAIN_FILE
        person = console.with_history(service.live.visitor(user), list(map(str, trial.history)))
        entered = await service.log.find_entered_arms(user)
        resting = await service.log.find_resting(user, site.slots_of(trial.placement, user, entered))
        known = person, entered, resting, service.log.exposure, service.options.pictures
        shown = TrialPage(service.live.snapshot, trial, site, text, *known)
        return as_json(await service.in_thread(shown.describe, service.site.path))

    @app.get("/console/trends", include_in_schema=False)
    async def trends(k: messages.K = 10) -> Response:
        await service.admit()
        return as_json(await service.in_thread(console.trends, service.live.snapshot, k, service.options.pictures))
