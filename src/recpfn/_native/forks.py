"""Polars' threads do not survive a fork, so a forked child would hang at its first frame. It is told so instead."""

import os

_user: list[int] = []  # the process that first used recpfn


def refuse_if_forked() -> None:
    if not _user:
        _user.append(os.getpid())
    elif _user[0] != os.getpid():
        raise RuntimeError(
            "recpfn cannot work in a process that was forked after it was used. Start the process with "
            "multiprocessing's 'spawn' method, or load the recommender after the fork."
        )
