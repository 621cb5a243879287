"""The request, and the snapshot that answers it.

`answering.answer` hands a `Request` and its `Subjects` to one of `questions/`. That calls `resolving.resolve`, in which
each of `rules/` adds to the call's `Constraints`, and then `lists.make_lists`. There `ranking/ranker.py` takes the
allowed items from `ranking/pools.py`, has the model score candidates, and lets `ranking/fill.py` place them.

`changing.py` and `editing.py` make the next snapshot.
"""
