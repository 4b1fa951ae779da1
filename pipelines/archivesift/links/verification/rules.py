"""The rules that reject a capture by its content or by where it redirects. None sends a request.

A phrase counts only on a page with little text, so an article about broken links or parked domains is accepted.
"""

import re
from urllib.parse import unquote

from archivesift.links.verification.pages import Page
from archivesift.links.verification.verdicts import Verdict
from archivesift.memento.uris import get_host, get_uri_key

MAX_TITLED_ERROR_WORDS = 250
"""The longest page that is rejected because its whole title or heading is an error phrase."""
MAX_SHORT_PAGE_WORDS = 80
MAX_LOGIN_FORM_WORDS = 25
MIN_HOME_SIMILARITY = 0.9
MIN_COMPARED_SHINGLES = 5
MIN_SIZE_RATIO = 5
MIN_REFERENCE_WORDS = 100

_NOT_FOUND = (
    r"(?:page|file|document|article|content|resource|url) (?:was |is )?not found|\b404\b\W*(?:message: )?not found"
    r"|(?:page|file|document|article|url)\b[^.!?]{0,60}"
    r"(?:(?:can ?not|can't|could not|couldn't) be found|(?:was not|wasn't) found|(?:does not|doesn't|no longer) exist"
    r"|is no longer available)"
    r"|(?:can ?not|can't|could not|couldn't) (?:seem to )?find (?:the|that|this) page"
    r"|(?:seite|datei) (?:wurde |konnte )?(?:leider )?nicht gefunden|page (?:non trouvée|introuvable)"
    r"|página no encontrada|página não encontrada|pagina non trovata|pagina niet gevonden"
    r"|sidan (?:kunde inte hittas|hittades inte)|siden (?:blev ikke fundet|ble ikke funnet)|sivua ei löy(?:dy|tynyt)"
    r"|nie znaleziono strony|stránka nenalezena|страница не найдена|sayfa bulunamadı|الصفحة غير موجودة"
    r"|ページが見つかりません|页面不存在|页面未找到|找不到网页|페이지를 찾을 수 없습니다"
)
_LOGIN_REQUIRED = (
    r"(?:log ?in|sign in|subscribe) to (?:continue|view|read|access|see) (?!more)|(?:log ?in|sign in) to continue"
    r"|you (?:must|need to) (?:be logged in|log ?in|sign in) to (?:view|read|access|see) this"
    r"|you are not authori[sz]ed to (?:access|view) this"
)
_BOT_CHECK = (
    r"checking (?:your browser|if the site connection)|(?:verify|verifying|confirm) (?:that )?you are (?:a )?human"
    r"|enable javascript and cookies to continue|unusual traffic from your|incapsula incident"
    r"|making sure you're not a bot|pardon our interruption"
)
_PARKED = (
    r"domain(?: name)?(?: \S+)? (?:is|may be) (?:for sale|parked)|buy this domain|domain(?: name)? has expired"
    r"|page is parked|account has been suspended|domain (?:steht zum verkauf|kaufen)|domaine est [àa] vendre"
    r"|dominio está (?:a la|en) venta|домен прода[её]тся"
)
_TEXT_PATTERNS = {
    Verdict.BOT_CHECK: re.compile(_BOT_CHECK),
    Verdict.PARKED_DOMAIN: re.compile(_PARKED),
    Verdict.NOT_FOUND_PAGE: re.compile(_NOT_FOUND),
    Verdict.LOGIN_WALL: re.compile(_LOGIN_REQUIRED),
}
# These must match a whole segment of the title, or a whole heading.
_TITLE_PATTERNS = {
    Verdict.BOT_CHECK: re.compile(rf"just a moment|attention required|are you a (?:robot|human)|{_BOT_CHECK}"),
    Verdict.PARKED_DOMAIN: re.compile(rf"\S+\.\w+ is for sale|account suspended|(?:this |the )?(?:{_PARKED})"),
    Verdict.NOT_FOUND_PAGE: re.compile(
        r"(?:(?:oops|sorry)\W+)?(?:the |this |that )?(?:(?:http |error |erreur |fehler )?404(?: error)?\W*)?"
        rf"(?:not found|nothing found|{_NOT_FOUND})?(?:\W*404)?"
    ),
    Verdict.LOGIN_WALL: re.compile(r"access denied|(?:login|authentication|subscription) required"),
}
_MARKUP_PATTERNS = {
    Verdict.BOT_CHECK: re.compile(r"_cf_chl_opt|cf-browser-verification|captcha-delivery\.com|px-captcha"),
    Verdict.PARKED_DOMAIN: re.compile(r"sedoparking\.com|parkingcrew\.net|parking-lander|window\.park\b"),
}
_LOGIN_TITLE = re.compile(r"\b(?:log ?[io]n|sign[ -]?in|anmeld\w+|connexion|iniciar sesión|inloggen|logga in)\b")
_TITLE_SEPARATOR = re.compile(r"\s[-–—·•»:]+\s|\s*\|\s*")
_LOGIN_PATH = re.compile(r"[/.](?:wp-)?(?:log-?[io]n|sign[-_]?in|sso|register)(?:[/.?;]|$)", re.I)
_ERROR_PATH = re.compile(r"/(?:(?:error[-_]?)?404\.\w+|404/?|(?:page[-_]?)?not[-_]?found(?:\.\w+|/)?)(?:\?|$)", re.I)
_HOME_PATH = re.compile(r"(?:[a-z]{2}(?:[-_][a-z]{2})?(?:/|$))?(?:(?:index|default|home)(?:\.\w+)?/?)?", re.I)
_DOCUMENT_PATH = re.compile(r"/([^/?:]+)\.(?:pdf|docx?|xlsx?|pptx?|zip)$", re.I)


def check_page(page: Page, uri_r: str) -> Verdict | None:
    """Return why `page` is not the page cited as `uri_r`, or None if no rule rejects it."""
    if page.word_count <= MAX_TITLED_ERROR_WORDS:
        titles = [text.strip(" .!…") for text in (*_TITLE_SEPARATOR.split(page.title), *page.headings)]
        for verdict, pattern in _TITLE_PATTERNS.items():
            if any(pattern.fullmatch(title) for title in titles if title):
                return verdict
        if _is_login_form(page) and not _LOGIN_PATH.search(f"/{get_uri_key(uri_r)}") and not is_home_uri(uri_r):
            return Verdict.LOGIN_WALL
    if page.word_count <= MAX_SHORT_PAGE_WORDS:
        for patterns, text in ((_TEXT_PATTERNS, page.main_text), (_MARKUP_PATTERNS, page.markup)):
            if rejected := next((verdict for verdict, pattern in patterns.items() if pattern.search(text)), None):
                return rejected
    return None


def is_wrong_type(page: Page, uri_r: str) -> bool:
    """Return whether `uri_r` names a document, such as a PDF, and `page` is no viewer of that document."""
    match = _DOCUMENT_PATH.search(unquote(get_uri_key(uri_r) or ""))
    return bool(match and "?" not in uri_r and match[1].lower() not in page.title and not page.has_embedded_content)


def check_redirect(cited_uri: str, target_uri: str) -> Verdict | None:
    """Return why `target_uri` cannot be the new address of `cited_uri`, or None if it can."""
    cited_key, target_key = (f"/{get_uri_key(uri_r)}" for uri_r in (cited_uri, target_uri))
    if _LOGIN_PATH.search(target_key.partition("?")[0]) and not _LOGIN_PATH.search(cited_key):
        return Verdict.LOGIN_WALL
    if _ERROR_PATH.search(target_key) and "404" not in cited_key and not _ERROR_PATH.search(cited_key):
        return Verdict.NOT_FOUND_PAGE
    if is_home_uri(target_uri) and not is_home_uri(cited_uri):
        # A section may move to a host of its own, as from example.org/library/ to library.example.org.
        last_segment = cited_key.rstrip("/").rpartition("/")[2].lower()
        new_labels = set((get_host(target_uri) or "").split(".")) - set((get_host(cited_uri) or "").split("."))
        return None if last_segment in new_labels else Verdict.HOME_PAGE
    return None


def is_home_uri(uri_r: str) -> bool:
    """Return whether `uri_r` is a site's root, or an alias such as `/en/` or `/index.html`."""
    return _HOME_PATH.fullmatch((get_uri_key(uri_r) or "").partition("/")[2]) is not None


def is_home_copy(page: Page, home_page: Page) -> bool:
    """Return whether `page` repeats `home_page`. Pages without text, which scripts fill, cannot be compared."""
    is_comparable = len(page.shingles) >= MIN_COMPARED_SHINGLES and _has_same_titles(page, home_page)
    return is_comparable and page.compute_similarity(home_page) >= MIN_HOME_SIMILARITY


def is_short(page: Page) -> bool:
    return page.word_count <= MAX_SHORT_PAGE_WORDS and not page.has_embedded_content


def has_shrunk(page: Page, earlier_page: Page) -> bool:
    """Return whether the short `page` has lost both the titles and most of the text of `earlier_page`."""
    is_larger = earlier_page.word_count >= max(MIN_SIZE_RATIO * page.word_count, MIN_REFERENCE_WORDS)
    return is_larger and not _has_same_titles(page, earlier_page)


def _has_same_titles(page: Page, other: Page) -> bool:
    return (page.title, page.headings) == (other.title, other.headings)


def _is_login_form(page: Page) -> bool:
    has_login_title = any(map(_LOGIN_TITLE.search, (page.title, *page.headings)))
    # A site's template may have a login box on every page, but then it also has its menus.
    is_bare_form = page.word_count <= MAX_LOGIN_FORM_WORDS and len(page.shingles) <= 2 * MAX_LOGIN_FORM_WORDS
    return page.has_password_field and (has_login_title or is_bare_form)
