"""Rows that are not one user's choice: those under a placeholder for all guests, and those that were only shown."""

import re
from itertools import combinations

import numpy as np
import polars as pl

from recpfn.ingest.ids import NO_USER
from recpfn.ingest.roles.model import Alternative, Clues, band
from recpfn.ingest.roles.profiles import CODES, Profile, Sample
from recpfn.ingest.roles.vocabulary import NUMBERED, UNKNOWN, load_vocabulary, means_nobody

ZERO = re.compile(r"(\D{0,6}[0-]+|0[-0./ ]+|-1|9{4,}|9{3}[-9./ ]{4,}|\?)(\.0)?")  # as in C0000, 000.000-00, -1 or 9999
BUSY_ROWS = 20  # over which a value is a suspect for its share of the rows alone
N_COMMONEST = 5  # of the users, among which a word for guests is looked for
ROWS_A_VALUE = 10  # a regular has at least so many rows for each item that they take
VALUES_ONE_IN = 10  # and takes at most one in so many of the log's items
MOST_TILLS = 50  # that each have a numbered placeholder of their own
WEAK_SIGNS = ("it is no id", "it is a busy user among codes", "it is a busy user among names")  # a robot has them too
YES = r"(?i:1(\.0)?|true|yes|[yt])"


def list_guests(sample: Sample, user_name: str) -> list[Alternative]:
    """Return the sets of up to two values, or series of values, that might stand for every guest, with their clues."""
    user = sample[user_name]
    commonest = np.argsort(-user.counts, kind="stable")[:N_COMMONEST].tolist() if user.n_distinct > 1 else []
    words = "|".join([*load_vocabulary()["nobody"], "n/?a"])
    values = pl.Series(user.distinct, dtype=pl.String).str.to_lowercase()
    more_words = r"([- ]\D*)?" if user.kind in CODES else ""  # among names, General Supplies is a customer
    marks = values.str.contains(f"^(?:({words}){more_words}|{ZERO.pattern})$").arg_true().to_list()
    codes = commonest + marks[:3] if commonest else []
    suspects = {user.distinct[code]: own for code in codes if (own := _guest_clues(sample, user, code))}
    series: dict[tuple[str, ...], Clues] = {}
    for value, own in suspects.items():
        series.setdefault(_series_of(value, user), own)
    sets = [chosen for size in (0, 1, 2) for chosen in combinations(series, size)]
    clues = dict.fromkeys(clue for own in series.values() for clue in own)
    return [
        Alternative(sum(chosen, ()), {clue: sum(series[one].get(clue, 0) for one in chosen) for clue in clues})
        for chosen in sets
    ]


def _series_of(value: str, user: Profile) -> tuple[str, ...]:
    """Return a value with those that differ only in a number, if it is a word for guests, as in CASH-01 to CASH-08."""
    if not means_nobody(value.partition("@")[0]):
        return (value,)
    stem = re.sub(r"\d+", "0", value)
    series = tuple(other for other in user.distinct if re.sub(r"\d+", "0", other) == stem)
    return series if len(series) <= min(MOST_TILLS, user.n_distinct / 2) else (value,)


def _guest_clues(sample: Sample, user: Profile, code: int) -> Clues:
    """Return the clues that a value is a placeholder, or none if nothing suggests it."""
    value = user.distinct[code]
    series = _series_of(value, user)
    codes = list(map(user.distinct.index, series))
    lead = user.counts[codes].sum() / np.delete(user.counts, codes).max()
    usual = "@" if user.kind == "e-mail addresses" else r"\d"
    others = [other for other in user.distinct[:: user.n_distinct // 50 + 1] if other not in series]
    n_usual = sum(bool(re.search(usual, other)) for other in others)
    is_odd = sample.is_telling and not re.search(usual, value) and n_usual > max(0.9 * len(others), 2)
    is_busy = lead >= 2 and user.counts[code] > BUSY_ROWS
    people = [sample[name] for name in sample.flat(user.name) if is_busy and sample[name].meaning.is_key_of("person")]
    rows = user.codes == code
    varying = [sample[name] for name in sample.flat(user.name) if sample[name].n_distinct > 1]
    occasions = [one.codes[rows] for one in varying if one.is_time or one.meaning.is_key_of("order")]
    is_one_order = bool(occasions) and all(len(own) > BUSY_ROWS and own.min() == own.max() >= 0 for own in occasions)
    aliases = [one.distinct[own[0]] for one in people if len(own := np.unique(one.codes[rows])) == 1 and own[0] >= 0]
    word = next((name for name in (value, *aliases) if means_nobody(name.partition("@")[0])), None)
    if word or (value in NO_USER and is_odd):
        look = "a word for guests"
    elif not sample.is_telling or is_one_order:  # a placeholder stands for many people
        return {}
    elif ZERO.fullmatch(value):
        is_first = value[-1] == "0" and re.sub(r"0(\.0)?$", r"1\1", value) in user.distinct
        is_code = value[0].isalpha() and ("00" in value or not is_first)
        look = "a code of zeros" if is_code else "the first of a series" if is_first else "a zero"
    elif value in NO_USER:
        look = "a spelling of no value"
    elif is_odd or is_busy:
        look = "no id" if is_odd else f"a busy user among {'codes' if user.kind in CODES else 'names'}"
    else:
        return {}
    first, second = (own[user.codes[own] != code] for own in user.pairs)
    lasting = [sample[name] for name in sample.flat(user.name) if sample[name].agreement(first, second) == 1]
    lasting_names = {column.name for column in lasting}
    changing = [column for column in varying if column.name not in lasting_names]
    if f"it is {look}" in WEAK_SIGNS and _keeps_to_few_values(changing, rows):
        return {}
    spreads = [len(set(column.codes[rows]) - {-1}) for column in lasting if column.filled > 0.1]
    outlines = {(other[0], len(other)) for other in others}
    return {
        f"it is {look}": 1,
        f"it is {look} among {band(len(others), 8)} others": 1,
        "another id starts and is as long as it": word in (None, value) and (value[0], len(value)) in outlines,
        f"it has {band(lead, 0.5, 1.01, 2, 5)} times the rows of the busiest other user": 1,
        f"it has {band(user.counts[codes].sum() / user.n_filled, 0.03, 0.1)} of the rows": 1,
        f"it has {band(max(spreads, default=0), 2, 3)} values in a column where a user has one": bool(spreads),
        "it leaves blank a column, such as a name, where a user has one value": 0 in spreads,
    }


def _keeps_to_few_values(columns: list[Profile], rows: np.ndarray) -> bool:
    """Tell whether these rows repeat a few of some column's many values, as a regular does and a crowd does not."""
    most = rows.sum() / ROWS_A_VALUE
    counts = ((len(set(column.codes[rows]) - {-1}), column.n_distinct) for column in columns if not column.is_time)
    return any(0 < n_own <= min(most, n_all / VALUES_ONE_IN) for n_own, n_all in counts)


def list_choice_flags(sample: Sample, names: list[str], user: str) -> list[Alternative]:
    """Return each column of yes and no that might say whether a shown item was chosen, and none, with their clues."""
    alternatives = [Alternative((), {"every row was chosen": 1})]
    for flag in (sample[name] for name in names if sample[name].is_flag and sample[name].n_distinct == 2):
        meaning = flag.meaning
        rest = [sample[name] for name in (user, *names) if name != flag.name]
        others = {concept for one in rest for concept in one.meaning.concepts}
        said = "click" if "click" in meaning.concepts else meaning.property or meaning.subject
        clues: Clues = {
            "it has no name" if NUMBERED.fullmatch(flag.name) else f"its name says {said or 'an unknown word'}": 1,
            "other names are known, and its own is not": not said and len(others - {UNKNOWN, "id"}) > 0,
            f"it says yes in {band(flag.share_like(YES), 0.3, 0.55)} of rows": 1,
            "it goes with an id or a time": any(one.determines(flag) for one in rest if one.n_distinct > 2),
            "the log has amounts": any(one.kind == "amounts" for one in rest),
            "the log has orders": "order" in others,
            "the log has positions": "line" in others,
            "the log has prices, quantities or ratings": bool(others & {"price", "quantity", "rating"}),
        }
        alternatives.append(Alternative((flag.name,), clues))
    return alternatives
