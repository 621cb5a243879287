"""The history's own items, and what stood near its last item on earlier occasions."""

from recpfn._native.kernels import greater, lesser
from recpfn._native.structs import Struct
from recpfn.retrieval.query import is_latest, row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.timeline import closeness


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    history, times, tallies = query.history, query.times, out.tallies
    length, fading = len(history), 1.0
    for age in range(length):
        n = length - 1 - age
        tally = tallies[row_of(query, history[n])]
        if is_latest(query, age):
            tally.lateness, tally.time_since = 30 / (1 + age), times[-1] - times[n]
        tally.times_seen += 1
        tally.lately_seen += 3 * fading
        fading *= 0.88 + 0.119 * closeness(times[n] - times[greater(n - 1, 0)])
    for n in range(length - 1):
        if history[n] == history[-1]:
            tallies[row_of(query, history[n + 1])].own_next += 1
            for near in range(greater(n - 4, 0), lesser(n + 7, length - 1)):
                if near != n:
                    tallies[row_of(query, history[near])].own_near += 1 / abs(near - n)


OWN_ITEMS = Retriever(
    "history",
    retrieve,
    {
        "times_seen": 1,
        "lately_seen": 0.5,  # the same, fading with each session since
        "lateness": 1,
        "time_since": 0,  # from its latest event to the history's last
        "own_next": 2,  # followed the last item earlier in this same history
        "own_near": 0,
    },
)
