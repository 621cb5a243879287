"""Warnings about a log's user and item columns: what was guessed, and what looks wrong whoever chose it."""

from collections.abc import Sequence

from recpfn.errors import warn
from recpfn.ingest.roles.evidence import counts_within_orders
from recpfn.ingest.roles.ids import RoleChoice
from recpfn.ingest.roles.lookup import flag
from recpfn.ingest.roles.names import has_name, speaks_of
from recpfn.ingest.roles.profiles import Profile, Sample
from recpfn.io.names import listing, option

HEAVY_SHARE = 1 / 3  # of the log, from which one user is probably many people
FEWEST_USERS_TO_TELL = 6  # in a table of under a hundred rows. Of fewer, one may well have that share
FEWEST_ROWS_TO_TELL = 20


def warn_of_odd_roles(
    sample: Sample, source: str, user: RoleChoice, item: RoleChoice, no_user: Sequence[str], is_named: bool
) -> None:
    """Warn of guesses, and of columns that do not behave as users and items do. `is_named` is for the user column."""
    if not is_named and (has_name(user.column, "order") or speaks_of(user.column, "order")):
        warn(f"{source} names no customer, so each {user.column!r} counts as a user. If it does, use {option('user')}.")
        user = user._replace(is_guess=False)
    guesses = {role: choice for role, choice in (("user", user), ("item", item)) if choice.is_guess}
    if guesses:
        told = " ".join(f"The {role} is {choice.column!r}: {choice.reason}." for role, choice in guesses.items())
        flags = " ".join(flag(role, choice.column) for role, choice in guesses.items())
        warn(f"{source}: {told} To confirm this, or to choose others: {flags}")
    if no_user:
        warn(
            f"{source}: {listing(no_user)} in {user.column!r} stands for every guest, and is not taken as one user. "
            f"If it is one, pass {option('no_user')} with no value."
        )
    if counts_within_orders(sample, sample[item.column]):
        warn(f"{source}: the item {item.column!r} counts 1, 2, 3 as the lines of orders do. Check {option('item')}.")
    if len(sample) >= FEWEST_ROWS_TO_TELL:
        _warn_of_heavy_user(sample[user.column], source, no_user)
        for role, choice in (("user", user), ("item", item)):
            if (filled := sample[choice.column].filled) < 0.5:
                warn(f"{source}: only {filled:.0%} of rows have the {role} {choice.column!r}. Check {option(role)}.")


def _warn_of_heavy_user(user: Profile, source: str, no_user: Sequence[str]) -> None:
    values = user.values.filter(~user.values.is_in(list(no_user)))
    counts = values.alias("user").value_counts(sort=True)
    if counts.is_empty() or (counts.height < FEWEST_USERS_TO_TELL and len(values) < 100):
        return
    heaviest, count = counts.row(0)
    if count >= HEAVY_SHARE * len(values):
        warn(
            f"{source}: the user {heaviest[:60]!r} has {count / len(values):.0%} of the rows. If {user.name!r} is not "
            f"the user, name that with {option('user')}. If this value means no user, pass it to {option('no_user')}."
        )
