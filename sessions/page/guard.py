"""Keeps other sites, and other names for this computer, away from the page."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = "localhost", "127.0.0.1", "::1"
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; font-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
}


def is_own(headers: Headers, host: str, secure: bool, socket: bool) -> bool:
    """Any port passes, since a tunnel may change it. A WebSocket must name its origin."""
    named = headers.get("host", "").lower()
    try:
        known = urlsplit(f"//{named}").hostname in (host.lower(), *_LOOPBACK)
    except ValueError:
        return False
    own = f"http{'s' * secure}://{named}"
    return known and headers.get("origin", None if socket else own) == own


def guarded(app: ASGIApp, host: str, secure: bool) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        socket = scope["type"] == "websocket"
        if scope["type"] == "lifespan" or is_own(Headers(scope=scope), host, secure, socket):
            await app(scope, receive, with_policy)
        elif socket:
            await send({"type": "websocket.close"})
        else:
            refusal = PlainTextResponse("The page is not served to this host or origin.", 403)
            await refusal(scope, receive, with_policy)

    return guard
