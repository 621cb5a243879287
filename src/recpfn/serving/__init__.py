"""The HTTP service. `server.py` and `workers.py` run its processes, each of which has one `http.service.Service`.

A question passes the middleware of `http/app.py` and reaches `http/direct_routes.py` or one of `http/routes/`. The
route takes the present snapshot and the user's pending events from `journal/following.py`. On another thread,
`http/answers.py` then builds the engine's `Request`, and `http/naming.py` turns the lists into a reply.

A change is checked, written to `journal/journal.py`, and acknowledged. Every worker follows the journal: it keeps
events in `journal/pending.py`, and lays items' columns over the catalogue. From time to time `journal/refreshing.py`
has another process take the journal into the saved folder, which the workers then load.
"""
