"""Synthetic pages, and a fake archive that replays them."""

from email.utils import format_datetime
from typing import NamedTuple

from aiohttp import web

from archivesift.memento.datetimes import parse_timestamp
from tests.builders.archives import REPLAY_PATH


class Capture(NamedTuple):
    body: str = ""
    status: int = 200
    location: str | None = None
    content_type: str = "text/html; charset=utf-8"

    @property
    def headers(self):
        return {"Content-Type": self.content_type} | ({"Location": self.location} if self.location else {})


def build_page(title, body):
    return Capture(f"<html><head><title>{title}</title></head><body><nav><a href=/>Home</a></nav>{body}</body></html>")


def build_redirect(location):
    return Capture(status=302, location=location)


def build_text(subject, word_count=300):
    return "<p>" + " ".join(f"{subject}{number}" for number in range(word_count))


ARTICLE = build_page("Tide tables", build_text("tide"))
HOME = build_page("Harbour Board", build_text("harbour"))
ERROR = Capture("Gone", status=404)

# Each bad capture, with its expected verdict.
BAD_CAPTURES = {
    "status": (ERROR, "error_status"),
    "soft404": (build_page("Page not found | Harbour Board", "<p>Try the search."), "not_found_page"),
    "server404": (build_page("Error response", "<p>Error code: 404<p>Message: Not Found."), "not_found_page"),
    "german404": (build_page("Hafenamt", "<p>Die Seite wurde leider nicht gefunden."), "not_found_page"),
    "tohome": (build_redirect("/"), "home_page"),
    "refresh": (Capture('<meta http-equiv="refresh" content="0; url=/index.html">'), "home_page"),
    "homecopy": (HOME, "home_page"),
    "tologin": (build_redirect("https://sso.example.test/login?next=x"), "login_wall"),
    "form": (build_page("Kirjaudu", "<form>Tunnus <input> Salasana <input type=PASSWORD></form>"), "login_wall"),
    "bot": (build_page("Just a moment...", "<p>Please wait."), "bot_check"),
    "parked": (build_page("example.test", "<p>This domain may be for sale!"), "parked_domain"),
    "tonowhere": (build_redirect("http://example.test/never-captured"), "broken_redirect"),
    "empty": (Capture(), "too_small"),
    "report.pdf": (build_page("News", build_text("news")), "wrong_type"),
}


def add_replay_archive(archives, archive_id, captures, **entry):
    """Add an archive that holds `captures`, which maps each URI-R to its captures by year."""
    holdings = {uri_r: [f"{year}0101000000" for year in sorted(by_year)] for uri_r, by_year in captures.items()}

    async def replay(request):
        if not (match := REPLAY_PATH.fullmatch(request.raw_path)) or match["uri_r"] not in captures:
            return None
        by_year = captures[match["uri_r"]]
        year = min(by_year, key=lambda year: abs(year - int(match["timestamp"][:4])))
        capture = by_year[year]
        headers = capture.headers | {"Memento-Datetime": format_datetime(parse_timestamp(str(year)), True)}
        return web.Response(status=capture.status, body=capture.body.encode(), headers=headers)

    return archives.add(archive_id, holdings, handler=replay, **entry)
