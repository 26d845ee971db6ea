"""Who may talk to the inspector."""

import logging
import secrets
from collections.abc import Iterable
from urllib.parse import SplitResult, urlsplit

from starlette.requests import HTTPConnection

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SHORTEST_TOKEN = 16
_USUAL_PORTS = {"http": [80], "https": [443], "": [80, 443]}  # A Host header has no scheme.

logger = logging.getLogger("fsm_actors")


class Gate:
    """Checks each request's Host, Origin and token."""

    def __init__(self, token: str | None, hosts: Iterable[str]) -> None:
        if token is not None and not (isinstance(token, str) and len(token) >= _SHORTEST_TOKEN):
            raise ValueError(
                f"The token needs {_SHORTEST_TOKEN} characters or more. Leave it out to get one."
            )
        self.token = token or secrets.token_urlsafe(24)
        listed = [hosts] if isinstance(hosts, str) else hosts
        self._listed: set[tuple[str | None, int | None]] = set()
        for host in listed:
            try:
                address = _split(host)
                self._listed.add((address.hostname, address.port))
            except ValueError:
                logger.warning("hosts has %r, which is not a name or name:port.", host)

    def objection(self, request: HTTPConnection) -> str | None:
        """Why the request is refused, or None if it is allowed."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        try:
            # Against DNS rebinding: another site can resolve to this machine, but sends its own
            # name as the Host.
            address = urlsplit(f"//{host}")
            if address.hostname not in _LOOPBACK and not self._is_listed(address):
                return "This Host is not allowed. List its name in Inspector(hosts=[...])."
            # A proxy may rewrite the Host, but leaves the Origin as the browser knows it.
            page = urlsplit(origin or "")
            if origin is not None and page.netloc.lower() != host and not self._is_listed(page):
                return (
                    "Requests from another Origin are not allowed. Behind a proxy, list the "
                    "proxy's public name in Inspector(hosts=[...])."
                )
        except ValueError:
            return "The Host or Origin is malformed."
        given = request.headers.get("x-inspector-token") or request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return "The token is missing or wrong. Open the whole address, with its ?token=."
        return None

    def _is_listed(self, address: SplitResult) -> bool:
        """A name that is listed without a port may have any."""
        ports = [address.port] if address.port else _USUAL_PORTS.get(address.scheme, [])
        name = address.hostname
        return bool(name) and any((name, port) in self._listed for port in [None, *ports])


def _split(host: str) -> SplitResult:
    if "//" in host:
        return urlsplit(host)
    is_bare_ipv6 = host.count(":") > 1 and "[" not in host
    return urlsplit(f"//[{host}]" if is_bare_ipv6 else f"//{host}")
