import gc
import os
from pathlib import Path
from typing import Annotated

import typer

from recpfn.cli.flags import flag
from recpfn.cli.terminal import note
from recpfn.errors import DataError, needing_extra

SHORTEST_TOKEN = 16


def command(
    folder: Annotated[Path, typer.Argument(help="A folder that recpfn fit saved. New events are saved into it.")],
    host: Annotated[str, flag(text="127.0.0.1 by default. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    refresh_every: Annotated[float, typer.Option(min=1, help="Seconds between taking events into the tables.")] = 300,
    placements: Annotated[Path | None, flag(text="A TOML file of slots and pages to serve.", metavar="FILE")] = None,
    device: Annotated[str, flag(text="auto (the default), cpu, cuda ...")] = "auto",
) -> None:
    """Answer over HTTP, take new events, and show a page to try it. Needs the extra `serve`.

    If RECPFN_TOKEN is set, requests must send it as a bearer token.

    Example: recpfn serve shop
    """
    with needing_extra("serve"):
        import uvicorn

        from recpfn.serving.app import create_app
        from recpfn.serving.guard import is_loopback

    token = os.environ.get("RECPFN_TOKEN") or None
    if token is None and not is_loopback(host):
        raise DataError(f"Other machines could reach {host!r}, so it needs a bearer token. Set RECPFN_TOKEN.")
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise DataError(f"RECPFN_TOKEN must have at least {SHORTEST_TOKEN} characters.")
    app = create_app(folder, token=token, refresh_seconds=refresh_every, device=device, placements=placements)
    note(f"Serving {folder} at http://{f'[{host}]' if ':' in host else host}:{port}")
    gc.freeze()  # or each full collection would walk the compiler's objects, and stall every request
    uvicorn.run(app, host=host, port=port, log_level="warning", access_log=False, proxy_headers=False, ws="none")
