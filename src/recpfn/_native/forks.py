"""A guard against forks. Polars' threads do not survive one, so a forked child would hang at its first frame."""

import os

_first_process: int | None = None


def refuse_if_forked() -> None:
    """Raise RuntimeError if this process was forked from one that had used recpfn."""
    global _first_process
    if _first_process is None:
        _first_process = os.getpid()
    elif _first_process != os.getpid():
        raise RuntimeError(
            "recpfn cannot work in a process that was forked after it was used. Start the process with "
            "multiprocessing's 'spawn' method, or load the recommender after the fork."
        )
