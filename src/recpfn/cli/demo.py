"""`recpfn demo`: a tour on a public log of groceries."""

import sys
import tempfile
import time
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from recpfn.cli.flags import flag
from recpfn.cli.terminal import note, say
from recpfn.errors import needing_extra


def demo(
    households: Annotated[int, flag(text="How many of the 2,469 households to read; 400 by default.")] = 400,
    model: Annotated[str, flag(text="evidence (the default), transformer, or a baseline.")] = "evidence",
    serve: Annotated[bool, flag("--serve", text="Open a small shop on the log. Needs the extra `serve`.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The shop's port.")] = 8000,
) -> None:
    """Recommend from a real grocery log.

    Example: recpfn demo
    """
    if serve:
        return _serve_shop(households, model, port)
    import polars as pl

    from recpfn.data.groceries import load_groceries
    from recpfn.recommender import RecPFN

    events, items = load_groceries(households)
    note(f"Reading {events.height:,} purchases of {items.height:,} products (84.51°, The Complete Journey).")
    names = dict(items.select("item_id", pl.concat_str("title", "size", separator=", ", ignore_nulls=True)).iter_rows())
    last_visit = pl.col("timestamp") == pl.col("timestamp").max().over("user_id")
    earlier = events.filter(~last_visit)
    visits = events.filter(last_visit)
    regulars = earlier.group_by("user_id").len().filter(pl.col("len") >= 50)["user_id"].to_list()
    sizes = visits.group_by("user_id", "timestamp").len()
    shown = sizes.sort(~pl.col("user_id").is_in(regulars), pl.col("len") < 8, "user_id")  # full trolleys first
    times = dict(shown.filter(pl.col("user_id").is_in(earlier["user_id"].to_list())).head(3).drop("len").iter_rows())

    started = time.perf_counter()
    recommender = RecPFN(model).fit(earlier, items)
    found = recommender.recommend(list(times), k=5, at=times)
    for user, moment in times.items():
        history = recommender.history(user)
        bought = visits.filter(user_id=user)["item_id"]
        say(f"\nHousehold {user} has made {len(history):,} purchases. The latest:")
        say("\n".join(f"    {names[item]}" for item in history[-5:]))
        say(f"  Suggested for its visit on {moment:%d %B}, which was kept out of the log:")
        for rank, item in found.filter(user_id=user).select("rank", "item_id").iter_rows():
            say(f"    {rank}. {names[item]}{'  (bought)' if item in bought else ''}")
    say(f"\nThat took {time.perf_counter() - started:.0f} s, with no training. Now try a log of your own:")
    say("  recpfn recommend events.csv --items items.csv -o out.csv")


def _serve_shop(households: int, model: str, port: int) -> None:
    from recpfn.data.groceries import load_groceries, load_prices

    with needing_extra("serve"):
        from recpfn.serving import server
        from recpfn.serving.access import own_token
        from recpfn.serving.storefront.demo import PREFIX, create_demo_shop

    with server.listen("127.0.0.1", port) as listener, tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
        events, items = load_groceries(households)
        note(f"Reading {events.height:,} purchases of {items.height:,} products (84.51°, The Complete Journey).")
        items = items.join(load_prices(), "item_id", maintain_order="left")
        app = create_demo_shop(events, items, model, Path(folder), port)
        listener.listen()  # so that the browser waits for the server
        address = f"http://127.0.0.1:{port}"
        say(f"The shop is at {address}{PREFIX}\nIts console is at {address}/#token={own_token(Path(folder))}")
        note("Ctrl-C ends it, and nothing is kept.")
        if sys.stdout.isatty():
            webbrowser.open(address + PREFIX)
        server.run(app, listener)
