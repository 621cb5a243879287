"""What every request passes first: the token or the loopback check, and the limit on its size."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recpfn.serving.messages import BODY_BYTES

OPEN = ("/", "/page.js", "/page.css", "/health")  # they hold nothing of the shop's
TOO_LARGE = f"The body is past the limit of {BODY_BYTES:,} bytes."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token and token.encode()
        self._trusted_host = b"localhost"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope["path"], dict(scope["headers"])):
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            return await JSONResponse({"detail": refusal[1]}, refusal[0], challenge)(scope, receive, send)
        size = 0

        async def bounded() -> Message:  # a chunked body states no length
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > BODY_BYTES:
                raise HTTPException(413, TOO_LARGE)
            return message

        await self.app(scope, bounded, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        if self.token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if path not in OPEN and not (scheme.lower() == b"bearer" and hmac.compare_digest(token, self.token)):
                return 401, "Send the service's token, as Authorization: Bearer TOKEN."
        elif not self._is_local(headers.get(b"host", b""), headers.get(b"origin")):
            return 403, "With no token, the service answers only to a loopback address, and to its own page."
        return (413, TOO_LARGE) if int(headers.get(b"content-length", 0)) > BODY_BYTES else None

    def _is_local(self, host: bytes, origin: bytes | None) -> bool:
        """Another site, open in a browser on this machine, could otherwise read and write through it."""
        if host != self._trusted_host:
            try:
                if not is_loopback(urlsplit(f"//{host.decode()}").hostname or ""):
                    return False
            except ValueError:
                return False
            self._trusted_host = host
        return origin is None or origin.partition(b"://")[2] == host
