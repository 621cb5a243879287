"""The journal's tables, and their migrations."""

import json
import uuid

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, Table, Text

VERSION = 8
METADATA = sa.MetaData()

STATE = Table(
    "recpfn_state",
    METADATA,
    Column("name", Text, nullable=False),
    Column("head", BigInteger, nullable=False),
    Column("dropped", BigInteger, nullable=False),
    Column("n_forgotten", BigInteger),  # how many of the folder's removed users have left the logs
    Column("expired", Double),  # before this time, the logs hold only what experiments need
)
ENTRIES = Table(
    "recpfn_entries",
    METADATA,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("received", Double, nullable=False),
    Column("change", Text, nullable=False),
    Column("receipt", LargeBinary),
    Column("outcome", Text),  # an event's row of the log of outcomes, as a JSON list
    Column("first_number", BigInteger),  # the number that it had before a failover, if it was written back
)
RECEIPTS = Table(  # so that a change counts once. An event's is a digest of its id
    "recpfn_receipts",
    METADATA,
    Column("digest", LargeBinary, primary_key=True),
    Column("received", Double, nullable=False),
    Index("recpfn_receipts_by_time", "received"),
)
ANSWERS = Table(
    "recpfn_answers",
    METADATA,
    Column("answer_id", Text, primary_key=True),
    Column("logged", Double, nullable=False),
    Column("user_id", Text),
    Column("slot", Text, nullable=False),
    Column("experiment", Text),
    Column("arm", Text),
    Column("share", Double),
    Column("items", Text, nullable=False),
    Column("teams", Text),  # of an interleaved list: the arm that picked each item, as a JSON list
    Column("skipped", BigInteger),  # the request's offset, if it had one
    Column("list_key", Text),  # of a list that explores: a digest that all its pages share
    Index("recpfn_answers_by_user", "user_id"),
    Index("recpfn_answers_by_time", "logged"),
)
OUTCOMES = Table(
    "recpfn_outcomes",
    METADATA,
    Column("logged", Double, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("event_type", Text),
    Column("order_id", Text),
    Column("revenue", Double),
    Column("answer_id", Text),
    Column("dated", Double),
    Index("recpfn_outcomes_by_user", "user_id"),
    Index("recpfn_outcomes_by_time", "logged"),
)
EXPLORED = Table(  # each item that `explore` put into an answer, with its probability of being shown
    "recpfn_explored",
    METADATA,
    Column("answer_id", Text, nullable=False),
    Column("logged", Double, nullable=False),
    Column("user_id", Text),
    Column("item_id", Text, nullable=False),
    Column("propensity", Double, nullable=False),
    Index("recpfn_explored_by_user", "user_id"),
    Index("recpfn_explored_by_time", "logged"),
)
PLANS = Table(  # each experiment's design, as the placements file last gave it
    "recpfn_plans",
    METADATA,
    Column("experiment", Text, nullable=False),
    Column("plan", Text, nullable=False),
)
SET_ASIDE = Table(  # entries that could not be applied
    "recpfn_set_aside",
    METADATA,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("received", Double, nullable=False),
    Column("change", Text, nullable=False),
    Column("reason", Text, nullable=False),
)
GUEST_EVENTS = Table(  # those from browsers, which no folder holds
    "recpfn_guest_events",
    METADATA,
    Column("logged", Double, nullable=False),
    Column("place", BigInteger, nullable=False),  # among those that came together
    Column("user_id", Text, nullable=False),
    Column("change", Text, nullable=False),
    Index("recpfn_guest_events_by_user", "user_id", "logged"),
    Index("recpfn_guest_events_by_time", "logged"),
)
LOGS = (ANSWERS, OUTCOMES, EXPLORED)  # each has the columns `logged` and `user_id`

NAMES_AN_ANSWER = OUTCOMES.c.answer_id.is_not(None)
OUTCOMES_BY_ANSWER = Index(  # added in version 6
    "recpfn_outcomes_by_answer", OUTCOMES.c.answer_id, sqlite_where=NAMES_AN_ANSWER, postgresql_where=NAMES_AN_ANSWER
)
HAS_A_LIST_KEY = ANSWERS.c.list_key.is_not(None)
ANSWERS_BY_LIST = Index(  # added in version 8
    "recpfn_answers_by_list",
    ANSWERS.c.list_key,
    ANSWERS.c.logged,
    sqlite_where=HAS_A_LIST_KEY,
    postgresql_where=HAS_A_LIST_KEY,
)

ADDED_COLUMNS: dict[int, tuple[Column, ...]] = {  # by the version that brought them
    3: (STATE.c.n_forgotten, ENTRIES.c.receipt, ENTRIES.c.outcome, ENTRIES.c.first_number),
    4: (STATE.c.expired, ANSWERS.c.teams, OUTCOMES.c.dated),
    7: (ANSWERS.c.skipped,),
    8: (ANSWERS.c.list_key,),
}


def create_or_migrate(connection: sa.Connection, version: int) -> None:
    """Bring the tables from an earlier version to today's. The version 0 has none."""
    METADATA.create_all(connection)
    if version >= 2:  # for earlier ones, the tables have just been created
        for column in (column for since, columns in ADDED_COLUMNS.items() if since > version for column in columns):
            definition = sa.schema.CreateColumn(column).compile(connection)
            connection.execute(sa.text(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}"))
    for index in (OUTCOMES_BY_ANSWER, ANSWERS_BY_LIST):
        index.create(connection, checkfirst=True)
    if version in (2, 3):
        _take_in_controls(connection)
    elif version < 2:
        connection.execute(STATE.insert().values(name=uuid.uuid4().hex, head=0, dropped=0))
    if version == 1:
        _take_in_version_1(connection)
    without_receipts = sa.select(ENTRIES.c.number, ENTRIES.c.received).where(ENTRIES.c.receipt.is_(None))
    for number, received in connection.execute(without_receipts).all():
        receipt = uuid.uuid4().bytes
        connection.execute(ENTRIES.update().where(ENTRIES.c.number == number).values(receipt=receipt))
        connection.execute(RECEIPTS.insert().values(digest=receipt, received=received))


def _take_in_controls(connection: sa.Connection) -> None:
    """Make a plan of each control arm, which is all that version 3 kept of an experiment's design."""
    controls = Table("recpfn_controls", sa.MetaData(), Column("experiment", Text), Column("arm", Text))
    controls.create(connection, checkfirst=True)  # version 2 has none
    for experiment, arm in connection.execute(controls.select()).all():
        connection.execute(PLANS.insert().values(experiment=experiment, plan=json.dumps({"control": arm})))
    controls.drop(connection)


def _take_in_version_1(connection: sa.Connection) -> None:
    """Move the first release's journal into these tables. It was SQLite, and an entry with no item was a removal."""
    for number, user, item, moment in connection.execute(sa.text("SELECT * FROM entries")).all():
        change = ("remove user", user, {}) if item is None else ("event", user, {"item_id": item, "timestamp": moment})
        connection.execute(ENTRIES.insert().values(number=number, received=0, change=json.dumps(change)))
    connection.execute(sa.text("INSERT INTO recpfn_receipts SELECT * FROM receipts"))
    name = connection.scalar(sa.text("SELECT name FROM identity"))
    head = connection.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'entries'"))
    connection.execute(STATE.update().values(name=name, head=head or 0))
    for table in ("entries", "receipts", "identity"):
        sa.Table(table, sa.MetaData()).drop(connection)
