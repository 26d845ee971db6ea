"""Puts the files of `page/` into one document, so that every request can need the token."""

import base64
import functools
import hashlib
from importlib import resources

_SCRIPTS = ("common", "ground", "map", "graphs", "history", "chart", "actor", "timeline", "main")


@functools.cache
def document() -> tuple[str, str]:
    """The page, and a content security policy that lets nothing else load or run."""
    style, script = _read("style.css"), "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    page = _read("index.html").replace("<style></style>", f"<style>{style}</style>")
    page = page.replace("<script></script>", f"<script>{script}</script>")
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return page, policy


def _read(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
