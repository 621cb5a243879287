"""The names and order of the evidence. Checkpoints depend on it: a change needs a new checkpoint format."""

import numpy as np

from recpfn.context.pairs import CHANNELS

# Five views of a history: its last item, the one before, the recent ones, the present sitting, and all.
LAST, SECOND, RECENT, SITTING, WHOLE = range(5)
VIEWS = 5
TREND_WINDOWS = (400, 3200, 25600)  # the log's latest events before the time of asking

# For each candidate: (name, group, size). Counts come first; the network sees log(1 + count) / 2.
COUNTS = [
    ("pairs", "pairs", VIEWS * CHANNELS),
    ("votes", "pairs", 1),  # history items that have it as a partner
    ("next_cosine", "pairs", 1),  # counts with the last item, over the root of both popularities
    ("near_cosine", "pairs", 1),
    ("recent_cosine", "pairs", 1),
    ("matched_next", "supports", 1),  # in sequences that reached the last item as this history did
    ("matched_later", "supports", 1),
    ("matched_near", "supports", 1),
    ("two_steps", "paths", 1),
    ("via_factors", "factors", 1),  # nearness among the recent items' low-rank neighbours
    ("via_text", "text", 1),  # and among their text neighbours
    ("after_like_text", "text", 1),  # followed items with a title like the last one's
    ("kin_popularity", "text", 1),
    ("popularity", "popularity", 1),
    ("promise", "promise", 1),  # the fixed score that chose the candidates
    ("times_seen", "repeats", 1),
    ("lately_seen", "repeats", 1),  # the same, fading with each sitting since
    ("own_next", "repeats", 1),  # followed the last item earlier in this same history
    ("own_near", "repeats", 1),
    ("lately_next", "time", 1),  # followed the last item shortly before the time of asking
    ("lately_near", "time", 1),
    ("trend", "time", len(TREND_WINDOWS)),
    ("events_so_far", "time", 1),
]
LEVELS = [
    # Cosines between the history's profiles and the candidate's: see likeness.py.
    ("by_taste", "factors", VIEWS),
    ("by_flow", "factors", VIEWS),
    ("by_broad_taste", "factors", 2),  # on the strongest axes alone: the recent items, and all
    ("by_broad_flow", "factors", 2),
    ("by_same_way_in", "factors", 2),  # reached from the same items as the last, and as the recent ones
    ("by_text", "text", VIEWS),
    ("by_text_after", "text", 2),  # its title against those that follow the last item, and the recent ones
    ("by_text_before", "text", 4),  # the titles that precede it, against those items' own and their followers'
    ("by_links", "links", 4),  # from the recent items, the sitting, and all; the last also on a linear scale
    ("in_core", "links", 1),
    ("closest_taste", "factors", 1),  # to any one of the latest items
    ("closest_text", "text", 1),
    ("crowding", "text", 1),
    ("has_text", "text", 1),
    ("followed_last", "pairs", 1),
    ("seen", "repeats", 1),
    ("is_last", "repeats", 1),
    ("is_second", "repeats", 1),
    ("recency", "repeats", 1),
    ("in_sitting", "repeats", 1),
    ("time_unseen", "repeats", 1),
    ("repeat_rate", "repeats", 1),
    ("again_rate", "repeats", 1),
    ("cold", "popularity", 1),  # has no events
    ("popularity_gap", "popularity", 1),  # to that of the recent items
    ("closing_rate", "order", 1),
    ("depth_gap", "order", 1),  # between its usual place in histories and this history's length
    ("shelf_step", "order", 1),
    ("shelf_gap", "order", 1),
    ("age", "time", 1),
    ("staleness", "time", 1),
    ("age_gap", "time", 1),  # to the last item's
]
CANDIDATE = np.dtype([(name, "f4", (size,) if size > 1 else ()) for name, _, size in COUNTS + LEVELS])
CANDIDATE_GROUPS = np.array([group for _, group, size in COUNTS + LEVELS for _ in range(size)])
COUNT_WIDTH, CANDIDATE_WIDTH = sum(size for _, _, size in COUNTS), len(CANDIDATE_GROUPS)
COLD = CANDIDATE.fields["cold"][1] // 4  # type: ignore[index]

QUERY_FIELDS = [
    "length",
    "own_repeat_rate",
    "last_popularity",
    "recent_popularity",
    "last_again_rate",
    "last_crowding",
    "last_shelf",
    "last_closing_rate",
    "taste_coherence",  # of the last two items
    "text_coherence",
    "taste_focus",  # of the recent items with all
    "last_gap",
    "last_tied",
    "tied_share",
    "sitting_length",
    "sittings",
    "wait",  # from the last event to the time of asking
    "has_waited",
    "tick",
    "density",
    "has_text",
    "has_clock",
]
QUERY = np.dtype([(name, "f4") for name in QUERY_FIELDS])
QUERY_WIDTH = len(QUERY_FIELDS)
