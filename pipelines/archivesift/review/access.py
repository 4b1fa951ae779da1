"""Access control: Host header validation, CSRF protection, token authentication and sessions."""

import hmac
import ipaddress
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from starlette.requests import Request

from archivesift.errors import InputError
from archivesift.messages import SetOption
from archivesift.review.renderer import render_for_page

SESSION_COOKIE = "archivesift_session"
SESSION_SECONDS = 30 * 24 * 3600
MIN_TOKEN_LENGTH = 8
SAFE_METHODS = ("GET", "HEAD")

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", browsers would send same-origin forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class SessionStore:
    """Sessions as empty files in `directory`, so that they survive a restart.

    A file's name is an HMAC of the session ID under `token`, so a new token invalidates every session.
    """

    directory: Path
    token: str

    def create_session(self) -> str:
        """Delete the expired sessions, and return the ID of a new one."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in self.directory.iterdir():
            if not _is_unexpired(path):
                path.unlink(missing_ok=True)
        session_id = secrets.token_urlsafe()
        self._get_path(session_id).touch()
        return session_id

    def has_session(self, session_id: str) -> bool:
        return _is_unexpired(self._get_path(session_id))

    def delete_session(self, session_id: str) -> None:
        self._get_path(session_id).unlink(missing_ok=True)

    def _get_path(self, session_id: str) -> Path:
        return self.directory / hmac.new(_hash_token(self.token).encode(), session_id.encode(), sha256).hexdigest()


def _is_unexpired(session_path: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - session_path.stat().st_mtime < SESSION_SECONDS
    return False


def get_session_store(request: Request) -> SessionStore:
    """Return the session store. It is in the cache, so that restoring a backup restores no session."""
    state = request.app.state
    return SessionStore(state.service.workspace.cache / "review-sessions", state.access.token or "")


@dataclass(frozen=True)
class AccessPolicy:
    """`host` is the bind address. `allowed_hosts` are further accepted values of the Host header."""

    host: str = "127.0.0.1"
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token is None and not all(map(_is_loopback, (self.host, *self.allowed_hosts))):
            raise InputError(
                t"Other machines could reach the page at this address, so it needs a token. "
                t"Set ARCHIVESIFT_REVIEW_TOKEN, {SetOption('token')}, or serve on 127.0.0.1."
            )
        if self.token is not None and len(self.token.strip()) < MIN_TOKEN_LENGTH:
            raise InputError(t"The token is too easy to guess. Use at least {MIN_TOKEN_LENGTH} characters.")

    def is_valid_token(self, token: str) -> bool:
        return hmac.compare_digest(_hash_token(token), _hash_token(self.token or ""))

    def is_signed_in(self, request: Request) -> bool:
        if self.token is None:
            return True
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        session_id = request.cookies.get(SESSION_COOKIE, "")
        return self.is_valid_token(bearer) or get_session_store(request).has_session(session_id)

    def get_denial_reason(self, request: Request) -> str | None:
        """Return why `request` is forbidden regardless of its credentials, or None."""
        if not self._is_allowed_host(_parse_host_header(request.headers.get("host", ""))):
            return render_for_page(t"The page is not served under this host name. {SetOption('allow_host')}.")
        if _is_cross_site(request):
            return "Other sites may not use this page."
        return None

    def _is_allowed_host(self, name: str) -> bool:
        """Check the Host header's `name` against an allowlist, which prevents DNS rebinding."""
        if _is_loopback(name):
            return True
        names = {host.lower() for host in (self.host, socket.gethostname(), *self.allowed_hosts)}
        return self.token is not None and (name in names or _parse_ip_address(name) is not None)


def _is_cross_site(request: Request) -> bool:
    headers = request.headers
    if "origin" in headers:
        return headers["origin"].lower().partition("://")[2] != headers["host"].lower()
    is_navigation = request.method in SAFE_METHODS and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_navigation


def _parse_host_header(header: str) -> str:
    name, _, port = header.rpartition(":")
    return (name if port.isdigit() else header).strip("[]").lower()


def _parse_ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_ip_address(name)
    return address.is_loopback if address else name == "localhost"


def _hash_token(token: str) -> str:
    """Return the SHA-256 of `token` without surrounding whitespace, which pasting often adds."""
    return sha256(token.strip().encode(errors="replace")).hexdigest()
