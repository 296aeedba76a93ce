"""ASGI middleware that rejects requests from other users and from other web pages."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControl:
    """Serves `app` under `/TOKEN/`. A cookie would also be sent to other users' ports on this host."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._prefix = app, f"/{token}"
        self._hosts = {name + ("" if port == 80 else f":{port}") for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        reason = self._find_rejection_reason(scope)
        app = PlainTextResponse(reason, 403) if reason else self._app
        await app({**scope, "root_path": self._prefix}, receive, send_with_headers)

    def _find_rejection_reason(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if (host := headers.get("host")) not in self._hosts:
            return "The Host header is not this server's loopback address."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The Origin header is not this server's origin."
        prefix = "/".join(scope["path"].split("/")[:2])
        if not secrets.compare_digest(prefix.encode(errors="replace"), self._prefix.encode()):
            return "The token is missing or wrong. Open the URL that `pgdg-inpaint edit` printed."
        return None
