"""`recpfn serve`: the HTTP service, for one saved folder or for many."""

import contextlib
import ipaddress
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recpfn.cli.flags import Text, Texts, flag
from recpfn.cli.terminal import note
from recpfn.errors import DataError, needing_extra

if TYPE_CHECKING:
    from recpfn.serving.options import ServiceOptions

TOKENS = {
    "all": "RECPFN_TOKEN",
    "ask": "RECPFN_ASK_TOKEN",
    "events": "RECPFN_EVENTS_TOKEN",
    "manage": "RECPFN_MANAGE_TOKEN",
}
Store = Annotated[
    Text, typer.Option(envvar="RECPFN_STORE", metavar="URL", help="PostgreSQL, for a journal that replicas share.")
]


def serve(
    folder: Annotated[
        Path | None, typer.Argument(help="A folder that recpfn fit saved. New events are saved into it.")
    ] = None,
    shops: Annotated[
        Path | None, flag(text="Serve each saved folder in this one, under /shops/NAME/.", metavar="FOLDER")
    ] = None,
    memory_limit: Annotated[Text, flag(text="With --shops, as 2GiB; by default half of all.", metavar="SIZE")] = None,
    host: Annotated[str, flag(text="The address to listen on; 127.0.0.1 by default.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer.")] = 1,
    store: Store = None,
    refresh_every: Annotated[float, typer.Option(min=1, help="Seconds between taking events into the tables.")] = 300,
    placements: Annotated[Path | None, flag(text="A TOML file of slots and pages to serve.", metavar="FILE")] = None,
    allow_origin: Annotated[
        Texts, flag(text="A site whose pages may use /recpfn.js; repeat for more.", metavar="ORIGIN")
    ] = None,
    log_answers: Annotated[Text, flag(text="Log answers, and keep them so long, as 30d.", metavar="AGE")] = None,
    pictures: Annotated[Text, flag(text="The catalogue's picture URLs, for the console.", metavar="COLUMN")] = None,
    trust_proxy: Annotated[bool, flag("--trust-proxy", text="Need no token: a proxy authenticates.")] = False,
    text_ids: Annotated[bool, flag("--text-ids", text="Let a posted text id turn integer ids into text.")] = False,
    device: Annotated[str, flag(text="auto (the default), cpu, cuda ...")] = "auto",
) -> None:
    """Answer over HTTP, take events and changes, and show a console. Needs the extra `serve`.

    Requests must send a bearer token: RECPFN_TOKEN, or else one that is made, printed and kept in the folder.
    RECPFN_ASK_TOKEN, RECPFN_EVENTS_TOKEN and RECPFN_MANAGE_TOKEN each give a part of the rights.
    With --shops, that token is the operator's, and each shop's folder keeps its own.

    Example: recpfn serve shop
    """
    if (root := folder or shops) is None or (folder and shops):
        raise DataError("Name either a saved folder, or a folder of them with --shops.")
    if shops is None and memory_limit is not None:
        raise DataError("--memory-limit goes with --shops.")
    of_one_shop = {"--workers": workers > 1, "--store": store, "--trust-proxy": trust_proxy}
    of_one_shop |= {name: os.environ.get(name) for right, name in TOKENS.items() if right != "all"}
    if shops is not None and (given := [name for name, value in of_one_shop.items() if value]):
        raise DataError(f"--shops runs one process, and each shop has its own journal and tokens. Drop {given[0]}.")
    with contextlib.ExitStack() as stack:
        if workers > 1:  # prometheus_client reads this when it is imported
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="recpfn-"))
        with needing_extra("serve"):
            from recpfn.ingest.options import seconds_in
            from recpfn.serving import server
            from recpfn.serving.access import SHORTEST_TOKEN, claim, own_token
            from recpfn.serving.http.app import worker_app
            from recpfn.serving.options import ServiceOptions
            from recpfn.serving.storefront.clients import parse_origin
            from recpfn.serving.worker_stats import WorkerStats

        tokens = {right: token for right, name in TOKENS.items() if (token := os.environ.get(name))}
        if trust_proxy and not tokens and not _is_loopback(host):
            raise DataError(f"Other machines could reach {host!r} round the proxy. Set RECPFN_TOKEN, or use loopback.")
        if short := [TOKENS[right] for right, token in tokens.items() if len(token) < SHORTEST_TOKEN]:
            raise DataError(f"{short[0]} must have at least {SHORTEST_TOKEN} characters.")
        keep = None if log_answers is None else seconds_in(log_answers, "--log-answers")
        origins = tuple(map(parse_origin, allow_origin or ()))
        options = ServiceOptions(
            root, refresh_every, device, placements, store, keep, pictures, WorkerStats(workers), text_ids, origins
        )
        if folder is None:
            return _serve_shops(options, host, port, tokens.get("all"), memory_limit)
        stack.enter_context(claim(folder, store))
        new_token = None if tokens or trust_proxy else own_token(folder)
        tokens = {"all": new_token} if new_token else tokens
        listener = stack.enter_context(server.listen(host, port))

        def work(listener: socket.socket, parent: int | None) -> None:
            try:
                app = worker_app(options, tokens)
            except (DataError, OSError) as error:
                note(f"Error: {error}")
                sys.exit(2 if isinstance(error, DataError) else 1)
            if not options.stats.worker:
                note(_greeting(folder, host, port, new_token))
                if origins:
                    note(f'In your pages: <script async src="{_address_of(host, port)}/recpfn.js"></script>')
            server.run(app, listener, parent)

        if workers == 1:
            return work(listener, None)
        with needing_extra("serve"):
            from recpfn.serving.workers import supervise
        supervise(work, listener, options.stats)


def _serve_shops(defaults: "ServiceOptions", host: str, port: int, token: str | None, memory_limit: str | None) -> None:
    with needing_extra("serve"):
        from recpfn.serving import server
        from recpfn.serving.access import TOKEN_FILE
        from recpfn.serving.shops.app import create_shops_app

    with server.listen(host, port) as listener:
        app = create_shops_app(defaults, token, memory_limit)
        n_shops = len(app.state.pool.shops)
        note(f"Serving the {n_shops:,} shops of {defaults.folder} at {_address_of(host, port)}/shops/NAME/")
        note(f"Each shop's token is in its folder's file {TOKEN_FILE}.")
        if token is None:
            note(f"The operator's token is in {defaults.folder / TOKEN_FILE}.")
        server.run(app, listener)


def _greeting(folder: Path, host: str, port: int, own_token: str | None) -> str:
    """Say where the service is. A token that the user gave is never printed."""
    from recpfn.serving.access import TOKEN_FILE

    address = _address_of(host, port)
    if own_token is None:
        return f"Serving {folder} at {address}"
    headers = f"-H 'Authorization: Bearer {own_token}' -H 'Content-Type: application/json'"
    return (
        f"Serving {folder} at {address}, with the token in {folder / TOKEN_FILE}.\n"
        f"Open the console, or ask what is trending:\n\n"
        f"    {address}/#token={own_token}\n"
        f"    curl {address}/trending {headers} -d '{{}}'\n"
    )


def _address_of(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
