"""Values that stand in a user column for everyone who is not known, such as "Guest" or 0."""

import re

import numpy as np

from recpfn.ingest.roles.names import words_of
from recpfn.ingest.roles.profiles import Profile, Sample

WORDS = re.compile(
    r"(guest|anon(ymous)?|unknown|unregistered|walk ?in|cash( sale)?|no|not logged in|gast|invitado|default)"
    r"( (user|customer|checkout|client))?"
)
NUMBERS = re.compile(r"-1|\D{0,4}[0-]+|9{4,}")


def find_placeholders(sample: Sample, user: str) -> list[str]:
    """Return the user column's placeholders. One could be a real id, so it must also behave unlike the others."""
    profile = sample[user]
    if not sample.is_telling or profile.n_distinct < 2:
        return []
    values = profile.values.unique().sort()
    suspects = values.str.contains(r"^\D*$|^\D{0,4}[0-]+$|^-1$|^9{4,}$").arg_true().to_numpy()
    found = []
    for code in suspects[np.argsort(-profile.counts[suspects], kind="stable")][:20].tolist():
        value = values[code]
        count = profile.counts[code]
        others = np.delete(profile.counts, code)
        if value == "-1" and not values.str.contains(r"^-[2-9]").any():
            found.append(value)
        elif WORDS.fullmatch(" ".join(words_of(value))) or value in ("-", "?"):
            if count > np.median(others) or _is_many_people(sample, profile, code):
                found.append(value)
        elif NUMBERS.fullmatch(value) and count >= others.max():
            is_first_of_a_series = value.removesuffix("0") + "1" in values or value.lstrip("0") + "1" in values
            stands_out = count >= (5 if is_first_of_a_series else 1.5) * others.max() and count >= len(sample) / 10
            if (
                stands_out
                or (not is_first_of_a_series and _is_many_people(sample, profile, code))
                or (count >= len(sample) / 5 and _is_many_people(sample, profile, code))
            ):
                found.append(value)
    return found


def _is_many_people(sample: Sample, user: Profile, code: int) -> bool:
    """Tell whether some column, such as a town, has one value for each other user but three or more for this one."""
    first, second = user.pairs
    of_others = user.codes[first] != code
    for name in sample.names:
        column = sample[name]
        if (
            name != user.name
            and not column.dtype.is_nested()
            and column.agreement(first[of_others], second[of_others]) == 1
        ):
            values = column.codes[user.codes == code]
            if len(np.unique(values[values >= 0])) >= 3:
                return True
    return False
