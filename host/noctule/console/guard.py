"""Access control. It is needed because the microphones pick up speech, and any web page can reach loopback."""

import hmac
import socket
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def refusal(status: int, text: str) -> web.Response:
    return web.json_response({"error": text}, status=status)


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


@dataclass(frozen=True)
class Guard:
    host: str  # the value of --host
    port: int
    token: str | None

    def middleware(self) -> Middleware:
        @web.middleware
        async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
            answer = self._foreign(request)
            if answer is None and self.token is not None:
                answer = self._without_token(request, self.token)
            return await handler(request) if answer is None else answer

        return guarded

    def _foreign(self, request: web.Request) -> web.Response | None:
        host = request.headers.get("Host", "").lower()
        # Only known names are accepted, because a web page can point its own name at this machine (DNS rebinding).
        machine = socket.gethostname().lower()
        reached_at = request.get_extra_info("sockname", [""])[0]
        names = {*LOOPBACK_NAMES, reached_at, self.host.lower()}
        if self.token is not None:
            names |= {machine, f"{machine.split('.')[0]}.local"}
        if _name_in(host) not in names:
            return refusal(403, "This service does not go by that name. Use the address that it printed.")
        from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/"
        if from_elsewhere or request.headers.get("Origin", f"http://{host}").lower() != f"http://{host}":
            return refusal(403, "Requests from other sites are refused.")
        return None

    def _without_token(self, request: web.Request, token: str) -> web.Response | None:
        cookie = f"noctule-{self.port}"  # a browser shares cookies between all the ports of a host
        in_address = request.query.get("token")
        in_header = request.headers.get("Authorization", "").removeprefix("Bearer ")
        offered = (in_address or "", in_header, request.cookies.get(cookie, ""))
        if not any(hmac.compare_digest(one.encode(errors="replace"), token.encode()) for one in offered):
            return refusal(401, "This service needs its token. Use the address that it printed, or give --token.")
        if in_address and request.path == "/":
            response = web.Response(status=303, headers={"Location": "/"})  # removes the token from the address bar
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return response
        return None


def _name_in(host: str) -> str | None:
    try:
        return URL.build(authority=host).host if "@" not in host else None
    except ValueError:
        return None
