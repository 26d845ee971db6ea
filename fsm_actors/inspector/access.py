"""Who may talk to the inspector."""

import secrets
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SHORTEST_TOKEN = 16


class Gate:
    def __init__(self, token: str | None, hosts: Iterable[str]) -> None:
        if token is not None and not (isinstance(token, str) and len(token) >= _SHORTEST_TOKEN):
            raise ValueError(
                f"The token needs {_SHORTEST_TOKEN} characters or more. Leave it out to get one."
            )
        self.token = token or secrets.token_urlsafe(24)
        listed = [hosts] if isinstance(hosts, str) else hosts
        self._hosts = {*_LOOPBACK, *(host.lower() for host in listed)}

    def objection(self, request: HTTPConnection) -> str | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        try:
            # Another site can point its own name at this machine, but not send this one's.
            if urlsplit(f"//{host}").hostname not in self._hosts:
                return "This Host is not allowed. List its name in Inspector(hosts=[...])."
            if origin is not None and urlsplit(origin).netloc.lower() != host:
                return "Requests from another Origin are not allowed."
        except ValueError:
            return "The Host or Origin is malformed."
        given = request.headers.get("x-inspector-token") or request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return "The token is missing or wrong. Open the whole address, with its ?token=."
        return None
