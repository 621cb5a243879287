"""Retrieves the history's own items, and what stood near its last item on earlier occasions."""

from recpfn._native.kernels import greater, lesser
from recpfn._native.structs import Struct
from recpfn.retrieval.query import Query, is_latest, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.timeline import closeness


def retrieve(query: Query, _: Struct, out: Tallies) -> None:
    history = query.history
    times = query.times
    length = len(history)
    fading = 1.0
    for age in range(length):
        n = length - 1 - age
        tally = out.tallies[row_of(query, history[n])]
        if is_latest(query, age):
            tally.lateness = 30 / (1 + age)
            tally.time_since = times[-1] - times[n]
        tally.times_seen += 1
        tally.lately_seen += 3 * fading
        fading *= 0.88 + 0.119 * closeness(times[n] - times[greater(n - 1, 0)])
    for n in range(length - 1):
        if history[n] == history[-1]:
            out.tallies[row_of(query, history[n + 1])].own_next += 1
            for near in range(greater(n - 4, 0), lesser(n + 7, length - 1)):
                if near != n:
                    out.tallies[row_of(query, history[near])].own_near += 1 / abs(near - n)


HISTORY_ITEMS = Retriever(
    "history",
    retrieve,
    {
        "times_seen": 1,
        "lately_seen": 0.5,  # the same, fading with each session since
        "lateness": 1,
        "time_since": 0,  # from its latest event to the history's last
        "own_next": 2,  # it followed the last item earlier in this same history
        "own_near": 0,  # or stood near it
    },
)
