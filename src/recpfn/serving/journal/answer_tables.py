"""Reading and writing the tables of logged answers and of their outcomes."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from recpfn.serving.journal.entries import Operation
from recpfn.serving.journal.journal import TAKE_TURN, Journal, insert_rows, merge_guest
from recpfn.serving.journal.schema import ANSWERS, ENTRIES, EXPLORED, LOGS, OUTCOMES, PLANS, STATE
from recpfn.serving.journal.stores import Store
from recpfn.site.plans import Plan

PRUNED_AT_ONCE = 10_000  # rows, so that no transaction is long
READ_AT_ONCE = 10_000  # rows of each log, and the rest of the last user's
LATEST_PAGES = 10_000  # of one list that are looked at. Anonymous visitors share theirs, and may have more


class Answered(NamedTuple):
    """A row of the table of answers."""

    answer_id: str
    logged: float
    user_id: str | None
    slot: str
    experiment: str | None
    arm: str | None
    share: float | None  # of users that the arm was planned to get
    items: str  # a JSON list
    teams: str | None = None  # if the list was interleaved, a JSON list of the arm that picked each item
    skipped: int | None = None  # the request's offset, if it had one
    list_key: str | None = None  # if the list explores, what all its pages share


class Explored(NamedTuple):
    """A row of the table of explored items."""

    answer_id: str
    logged: float
    user_id: str | None
    item_id: str
    propensity: float


class Showing(NamedTuple):
    """One list that a user was shown."""

    slot: str
    logged: float
    items: str
    skipped: int | None


def write(store: Store, rows: Sequence[tuple[Answered, list[Explored]]]) -> None:
    """Add answers. Those of a write that seemed to fail, but did not, are not added twice."""
    with store.transaction(writes=True) as connection:
        answers = [answer for answer, _ in rows]
        if connection.scalar(ANSWERS.select().where(ANSWERS.c.answer_id == answers[0].answer_id)):
            since = sa.select(ANSWERS.c.answer_id).where(ANSWERS.c.logged >= answers[0].logged)
            written = set(connection.scalars(since))
            rows = [row for row in rows if row[0].answer_id not in written]
        insert_rows(connection, ANSWERS, [answer for answer, _ in rows])
        insert_rows(connection, EXPLORED, [item for _, explored in rows for item in explored])
        _repeat_merges(connection, min(answer.logged for answer in answers))


def _repeat_merges(connection: sa.Connection, start: float) -> None:
    """Apply the merges since a time again, for the guests' answers that were not written yet when they came."""
    is_later = ENTRIES.c.number >= int(start * 1e6)  # a number is at least the time in microseconds
    merges = sa.select(ENTRIES.c.received, ENTRIES.c.change).where(is_later, ENTRIES.c.change.startswith('["merge"'))
    for received, text in connection.execute(merges.order_by(ENTRIES.c.number)).all():
        merge = Operation.parse(text)
        merge_guest(connection, merge.values["guest"], merge.key, received)


def write_plans(store: Store, running: Mapping[str, Plan]) -> None:
    """Record the plans of the experiments that run. All others count as withdrawn from now on."""
    with store.transaction(writes=True) as connection:
        connection.execute(TAKE_TURN)
        plans = {
            name: plan._replace(withdrawn=plan.withdrawn or time.time()) for name, plan in _plans_in(connection).items()
        }
        plans.update(running)
        connection.execute(PLANS.delete())
        insert_rows(connection, PLANS, [(name, json.dumps(plan._asdict())) for name, plan in plans.items()])


def find_kept_experiments(store: Store, start: float) -> list[str]:
    """Return the experiments that run, or that were withdrawn after a time."""
    with store.transaction(writes=False) as connection:
        plans = _plans_in(connection)
    return sorted(name for name, plan in plans.items() if plan.withdrawn is None or plan.withdrawn > start)


def prune(store: Store, start: float, end: float, experiments: Sequence[str]) -> float:
    """Delete rows from `start` on and before `end`, and return how far that got.

    What these experiments need stays: each user's first answer, their events since, and the answers that those name.
    """
    with store.transaction(writes=True) as connection:
        for table in LOGS:
            later = sa.select(table.c.logged).where(table.c.logged > start).order_by(table.c.logged)
            end = min(end, connection.scalar(later.offset(PRUNED_AT_ONCE).limit(1)) or end)
        is_expired = STATE.c.expired.is_(None) | (STATE.c.expired < end)
        connection.execute(STATE.update().where(is_expired).values(expired=end))
        for table in LOGS:
            is_in_period = (table.c.logged >= start) & (table.c.logged < end)
            connection.execute(table.delete().where(is_in_period, ~_is_needed(table, experiments)))
    return end


def _is_needed(table: sa.Table, experiments: Sequence[str]) -> sa.ColumnElement[bool]:
    if table is EXPLORED or not experiments:
        return sa.false()
    other = ANSWERS.alias("other")
    is_earlier = (other.c.user_id == table.c.user_id) & (other.c.logged < table.c.logged)
    if table is OUTCOMES:
        return sa.exists().where(is_earlier, other.c.experiment.in_(experiments))
    is_first = ~sa.exists().where(is_earlier, other.c.experiment == ANSWERS.c.experiment)
    is_named = sa.exists().where(OUTCOMES.c.user_id == ANSWERS.c.user_id, OUTCOMES.c.answer_id == ANSWERS.c.answer_id)
    return ANSWERS.c.experiment.is_not(None) & ANSWERS.c.experiment.in_(experiments) & (is_first | is_named)


def read_entries(store: Store, users: Sequence[str]) -> list[tuple[float, str, str]]:
    """Return when these users were first shown each arm: the time, the experiment and the arm."""
    keys = ANSWERS.c.experiment, ANSWERS.c.arm
    entries = sa.select(sa.func.min(ANSWERS.c.logged), *keys).group_by(*keys)
    with store.transaction(writes=False) as connection:
        rows = connection.execute(entries.where(ANSWERS.c.user_id.in_(users), ANSWERS.c.arm.is_not(None)))
        return [(logged, experiment, arm) for logged, experiment, arm in rows]


def seen_by(store: Store, user: str, start: float) -> tuple[set[Showing], dict[str, float]]:
    """Return what a user was shown since a time, and when they last had an event with each item."""
    shown = sa.select(ANSWERS.c.slot, ANSWERS.c.logged, ANSWERS.c["items"], ANSWERS.c.skipped)
    acted = sa.select(OUTCOMES.c.item_id, sa.func.max(OUTCOMES.c.logged)).group_by(OUTCOMES.c.item_id)
    with store.transaction(writes=False) as connection:
        showings = connection.execute(shown.where(ANSWERS.c.user_id == user, ANSWERS.c.logged > start))
        return {Showing(*row) for row in showings}, _as_dict(connection, acted.where(OUTCOMES.c.user_id == user))


def read_earlier_pages(store: Store, list_key: str, offset: int, start: float) -> set[str]:
    """Return the pages before an offset that one list has shown since a time, each as a JSON list of items."""
    is_earlier = sa.func.coalesce(ANSWERS.c.skipped, 0) < offset
    pages = sa.select(ANSWERS.c["items"]).where(ANSWERS.c.list_key == list_key, ANSWERS.c.logged > start, is_earlier)
    with store.transaction(writes=False) as connection:
        return set(connection.scalars(pages.order_by(ANSWERS.c.logged.desc()).limit(LATEST_PAGES)))


def read_logs(journal: Journal) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the logged answers, and the events that came while answers were logged."""
    with journal.store.transaction(writes=False) as connection:
        return _whole(connection, ANSWERS), _whole(connection, OUTCOMES)


def read_log_parts(journal: Journal) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield the logs as `analyse_parts` takes them: a range of users at a time, and first the anonymous answers."""
    keys = ANSWERS.c.user_id, ANSWERS.c.slot, ANSWERS.c.experiment, ANSWERS.c.arm, ANSWERS.c.share
    times = sa.func.min(ANSWERS.c.logged).label("since"), sa.func.max(ANSWERS.c.logged).label("latest")
    expired = sa.func.coalesce(sa.select(STATE.c.expired).scalar_subquery(), 0)
    shown = sa.func.count(sa.case((ANSWERS.c.logged >= expired, 1))).label("shown")
    answers = sa.select(*keys, *times, shown).group_by(*keys)
    listed = sa.case((ANSWERS.c.teams.is_not(None), ANSWERS.c["items"])).label("items")
    named = ANSWERS.c.slot, ANSWERS.c.experiment, listed, ANSWERS.c.teams
    events = sa.select(OUTCOMES, *named, (OUTCOMES.c.logged < expired).label("is_expired")).order_by(OUTCOMES.c.logged)
    events = events.outerjoin_from(OUTCOMES, ANSWERS, OUTCOMES.c.answer_id == ANSWERS.c.answer_id)
    with journal.store.transaction(writes=False) as connection:
        part = _frame_of(connection, answers.where(ANSWERS.c.user_id.is_(None))), _frame_of(connection, events.limit(0))
    yield part
    start: str | None = ""
    while start is not None:
        with journal.store.transaction(writes=False) as connection:
            end = _end_of_range(connection, start)
            part = (
                _frame_of(connection, answers.where(_is_in_range(ANSWERS, start, end))),
                _frame_of(connection, events.where(_is_in_range(OUTCOMES, start, end))),
            )
        yield part
        start = end


def read_starts(journal: Journal) -> dict[str, float]:
    """Return the time of each experiment's first answer."""
    starts = sa.select(ANSWERS.c.experiment, sa.func.min(ANSWERS.c.logged)).group_by(ANSWERS.c.experiment)
    with journal.store.transaction(writes=False) as connection:
        return _as_dict(connection, starts.where(ANSWERS.c.experiment.is_not(None), ANSWERS.c.user_id.is_not(None)))


def read_explored(journal: Journal) -> pl.DataFrame:
    """Return each showing of an explored item, with its propensity."""
    with journal.store.transaction(writes=False) as connection:
        return _whole(connection, EXPLORED)


def read_plans(journal: Journal) -> dict[str, Plan]:
    """Return the plans that placements files have given."""
    with journal.store.transaction(writes=False) as connection:
        return _plans_in(connection)


def _plans_in(connection: sa.Connection) -> dict[str, Plan]:
    return {name: Plan(**json.loads(text)) for name, text in connection.execute(PLANS.select())}


def _end_of_range(connection: sa.Connection, start: str) -> str | None:
    """Return the user up to whom neither log has too many rows after `start`, or None if that holds for all."""

    def end_in(table: sa.Table) -> sa.Select:
        users = sa.select(table.c.user_id).where(table.c.user_id > start).order_by(table.c.user_id)
        return sa.select(users.offset(READ_AT_ONCE).limit(1).subquery())

    ends = sa.union_all(end_in(ANSWERS), end_in(OUTCOMES)).subquery()
    return connection.scalar(sa.select(sa.func.min(ends.c.user_id)))  # the database's own order of text decides


def _is_in_range(table: sa.Table, start: str, end: str | None) -> sa.ColumnElement[bool]:
    return (table.c.user_id > start) & (sa.true() if end is None else table.c.user_id <= end)


def _whole(connection: sa.Connection, table: sa.Table) -> pl.DataFrame:
    return _frame_of(connection, table.select().order_by(table.c.logged))


def _frame_of(connection: sa.Connection, query: sa.Select) -> pl.DataFrame:
    schema = {column.name: column.type.python_type for column in query.selected_columns}
    return pl.DataFrame(list(map(tuple, connection.execute(query))), schema, orient="row")


def _as_dict(connection: sa.Connection, pairs: sa.Select) -> dict[str, Any]:
    return {key: value for key, value in connection.execute(pairs)}
