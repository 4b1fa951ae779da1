"""Detects signs of sensitive data in text: personal identifiers, markings and publishers' copyright lines.

Polars' regular expressions run in linear time, so a custom pattern cannot hang an export. They have no look-around, so
a match includes its context, and the rule's `check` then validates it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import polars as pl
from stdnum import iban, luhn
from stdnum.us import ssn

from archivesift.crawls.extraction.result import PAGE_BREAK
from archivesift.documents.features.examples import stream_texts
from archivesift.progress import track_progress
from archivesift.store.reader import Reader

SIGN_KINDS = {
    "identity": "an identity number",
    "card": "a payment card number",
    "account": "a bank account number",
    "marking": "a restrictive marking",
    "draft": "a draft marking",
    "copyright": "a publisher's copyright line",
}
"""The description of each built-in kind."""
CUSTOM_KIND = "pattern"
EXCERPT_MARGIN = 40

SIGN_SCHEMA = pl.Schema({"sha256": pl.String(), "kind": pl.String(), "page": pl.Int64(), "excerpt": pl.String()})


@dataclass(frozen=True)
class SensitiveDataRule:
    kind: str
    pattern: str
    check: Callable[[str], bool] = bool
    """Returns whether a match is a true positive."""
    max_page: int | None = None
    """The last page to search, if not all."""


def _has_ssn(match: str) -> bool:
    return bool(ssn.is_valid(re.sub(r"\D", "", match)[-9:]))


def _has_national_number(country: str, name: str, match: str) -> bool:
    """Return whether `match` ends in a number that `stdnum.{country}.{name}` validates."""
    starts = (digit_match.start() for digit_match in re.finditer(r"\b[A-Z]?\d", match))
    validator = import_module(f"stdnum.{country}.{name}")
    return any(validator.is_valid(match[start:]) for start in starts)


def _has_card_number(match: str) -> bool:
    digits = re.sub(r"\D", "", re.findall(r"\d[\d -]{13,}", match)[-1])
    return bool(_CARD_ISSUERS.fullmatch(digits) and luhn.is_valid(digits))


def _has_iban(match: str) -> bool:
    """Return whether a prefix of `match` is an IBAN. An uppercase word after it looks like a last group."""
    groups = match.split()
    return any(iban.is_valid("".join(groups[:end]), check_country=False) for end in range(len(groups), 0, -1))


def _is_filled_in(match: str) -> bool:
    """Return False for a form's placeholder, such as 000-00-0000."""
    return len(set(re.findall(r"\d", match))) > 2


def _is_marking(line: str) -> bool:
    """Return whether `line` is a confidentiality marking, and not prose or a heading on the subject."""
    parts = re.split(r"[*|:;.,/\[\]()]|\s[-–—]+\s|[–—]", line)
    if re.search(r"(?i)\b(non|not)\W?confidential", line):
        return False
    is_uppercase = "CONFIDENTIAL" in line and len(line.split()) <= 6
    return is_uppercase or any(
        _CONFIDENTIAL_MARKING.fullmatch(part.strip(" \t\r-_")) and not part.islower() for part in parts
    )


_CARD_ISSUERS = re.compile(r"(4\d|5[1-5]|2[2-7]|6[0245]|35)\d{14}|3[47]\d{13}")
_CONFIDENTIAL_MARKING = re.compile(
    r"(?i)((strictly|highly|company|business|draft|(private|personal|privileged|proprietary) (and|&)) )?"
    r"confidential( (draft|document|report|memo(randum)?|copy|(and|&) (proprietary|privileged)))?"
)
_NUMBER = r"(?:number|num\.?|no\.?|nr\.?|#)"
_LABEL_GAP = r"[^0-9\n]{0,25}\s?"  # The text allowed between a label and its number.
_LEFT_BOUNDARY = r"(?:^|[^0-9A-Za-z./=_-])"  # Not the end of a decimal, a URL or a longer code.
_NATIONAL_NUMBERS = {
    ("ca", "sin"): r"(?i:social insurance|assurance sociale)|SIN",
    ("gb", "nhs"): rf"NHS ?(?i:{_NUMBER})",
    ("nl", "bsn"): r"BSN|(?i:burgerservicenummer)",
    ("de", "idnr"): r"(?i:steuer-?id|identifikationsnummer)",
    ("fr", "nir"): r"(?i:sécurité sociale)|NIR",
    ("es", "dni"): r"DNI|NIF",
    ("br", "cpf"): r"CPF",
    ("se", "personnummer"): r"(?i:personnummer)",
    ("no", "fodselsnummer"): r"(?i:fødselsnummer)",
    ("pl", "pesel"): r"PESEL",
}
_PUBLISHERS = (
    r"Elsevier|Springer|Wiley|Blackwell|Taylor (?:&|and) Francis|Informa UK|Routledge|SAGE|Sage Pub|IEEE|ACM"
    r"|Association for Computing Machinery|Kluwer|Academic Press|Pergamon|Macmillan|Nature Publishing|Pearson"
    r"|McGraw|Prentice|Addison|Cengage|Houghton|Emerald (?:Group|Pub)|De Gruyter|Brill|Thieme|Karger"
    r"|Lippincott|Erlbaum|Mary Ann Liebert|World Scientific|CRC Press|IOS Press|MIT Press|O.Reilly"
    r"|Thomson Reuters|LexisNexis|American (?:Chemical|Physical) Society|University Press|Verlag"
    r"|Publishing|Publishers|Publications,? (?:Inc|Ltd|Lda|LLC)"
)
_COPYRIGHT = r"(?:[©Ⓒⓒ]|(?i:copyright)\W+(?:[cC]\b|by|[12][0-9]{3})|\([cC]\) ?[12][0-9]{3})"  # TeX's © is a c.


# The patterns of markings are in English, French, German, Spanish, Portuguese, Italian, Dutch, the Nordic
# languages and Polish. A space in them matches any white space.
_RESTRICTION_PHRASES = (
    r"diffusion (?:restreinte|limit[ée]e|interdite)|ne pas (?:diffuser|publier)"
    r"|(?:secret|confidentiel).d[ée]fense"
    r"|usage (?:strictement interne|interne (?:uniquement|seulement))|restreint UE|EU restricted"
    r"|nur für den (?:dienstgebrauch|internen gebrauch)|nicht zur (?:veröffentlichung|weitergabe)|VS.NfD"
    r"|difusi[óo]n (?:limitada|restringida)|s[óo]lo para uso interno|prohibida su difusi[óo]n|n[ãa]o divulgar"
    r"|(?:solo|esclusivamente) (?:per|ad) uso interno|non (?:divulgare|diffondere)"
    r"|niet voor (?:publicatie|verspreiding)|alleen voor intern gebruik|endast för internt bruk"
    r"|unntatt offentlighet|kun til intern bru[gk]|salassa pidettävä|do użytku (?:służbowego|wewnętrznego)"
    r"|official.sensitive|controlled unclassified information"
    r"|embargo(?:ed)?:? (?:until|till|for release|to \d)|(?:strictly|press|news|strict) embargo(?:ed)?"
    r"|not for (?:release|use|broadcast) (?:before|until)|embargo:? jusqu|sperr(?:frist|vermerk) ?:"
    r"|embargad[oa] (?:hasta|até)|embargo:? (?:hasta|até|fino|tot|till|til|indtil)"
)
_RESTRICTION_LABELS = (
    r"confidentiel(?:le)?|vertraulich|geheim|verschlusssache|confidencial|reservado|sigiloso|riservat[oa]"
    r"|confidenziale|vertrouwelijk|konfidentiellt?|konfidensielt|fortroligt?|luottamuksellinen|poufne"
    r"|zastrzeżone|(?:under |sous |sotto |bajo |onder )?embargo(?:ed)?|sperrfrist|sperrvermerk"
)
_DRAFT_LABELS = (
    r"(?:(?:preliminary|working|final|first|second|revised|rough|review|discussion|consultation|internal"
    r"|unapproved|confidential) )*draft(?: (?:copy|version|only|report|minutes|agenda|document|paper"
    r"|for (?:public |internal )?(?:review|comments?|discussion|consultation|approval)))?|D R A F T"
    r"|brouillon|version (?:provisoire|de travail)|document provisoire|(?:vor)?entwurf|entwurfsfassung"
    r"|borrador|versi[óo]n preliminar|rascunho|vers[ãa]o preliminar|bozza|versione provvisoria|conceptversie"
    r"|utkast|udkast|luonnos|wersja robocza"
)
_SEPARATOR = r"(?:[*|:;,/\[\]()–—]| -+ )"
_LINE_START, _LINE_END = r"(?:^|[\n\f])[^\w\n\f]*", r"[^\w\n\f]*(?:[\n\f]|$)"


def _build_label_pattern(labels: str) -> str:
    """Return a pattern for one of `labels` by itself on a line, or between separators such as dashes.

    A version number or a date may follow it.
    """
    suffix = r"(?: +(?i:v\.?|version |of |vom |du |del? )?[0-9][0-9./-]*| +[A-Z][a-z]+ [0-9][0-9, ]*)?"
    return rf"(?:{_LINE_START}|{_SEPARATOR} *)(?i:{labels}){suffix}(?:{_LINE_END}| *{_SEPARATOR})"


def _is_capitalized(match: str) -> bool:
    """Return whether `match` starts in uppercase. A lowercase label is the end of a sentence."""
    return next(filter(str.isalpha, match)).isupper()


def _build_rule(
    kind: str, pattern: str, check: Callable[[str], bool] = bool, max_page: int | None = None
) -> SensitiveDataRule:
    # Word boundaries in ASCII keep the engine on its fast path when a text has accents.
    return SensitiveDataRule(kind, pattern.replace(r"\b", r"(?-u:\b)"), check, max_page)


BUILT_IN_RULES = (
    _build_rule("identity", rf"{_LEFT_BOUNDARY}[0-9]{{3}}-[0-9]{{2}}-[0-9]{{4}}(?:$|[^0-9A-Za-z/-])", _has_ssn),
    _build_rule(
        "identity",
        rf"\b(?i:social security|ssn|ss ?#){_LABEL_GAP}[0-9]{{3}}[ .–-]?[0-9]{{2}}[ .–-]?[0-9]{{4}}\b",
        _is_filled_in,
    ),
    *(
        _build_rule(
            "identity",
            rf"\b(?:{label}){_LABEL_GAP}[0-9][0-9 .-]{{6,20}}[0-9A-Z]\b",
            partial(_has_national_number, *name),
        )
        for name, label in _NATIONAL_NUMBERS.items()
    ),
    _build_rule("identity", rf"\b(?i:national insurance|NINO){_LABEL_GAP}[A-Z]{{2}}(?: ?[0-9]{{2}}){{3}} ?[A-D]\b"),
    _build_rule(
        "identity",
        rf"\b(?i:(?:passport|driver.?s? licen[cs]e|driving licen[cs]e|national id|identity card)"
        rf"\s*(?:{_NUMBER}|:))(?: is)?[\s:#.]*[A-Z]{{0,5}}[0-9][0-9 -]{{4,}}[0-9]",
        _is_filled_in,
    ),
    _build_rule("card", rf"{_LEFT_BOUNDARY}[2-6][0-9]{{14,15}}(?:$|[^0-9A-Za-z/_-])", _has_card_number),
    # Four groups within a longer row of numbers are a table.
    _build_rule(
        "card",
        r"(?m)(?:^|[^0-9 .-] *|[^0-9]\. *)[2-6][0-9]{3}(?:(?:[ -][0-9]{4}){3}|[ -][0-9]{6}[ -][0-9]{5})"
        r"(?: *$| *[^0-9 -]| +[0-9]{2}/)",
        lambda match: _has_card_number(re.sub(r" +\d\d/$", "", match)),
    ),
    _build_rule("account", r"\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _has_iban),
    _build_rule(
        "account",
        rf"\b(?i:(?:bank|checking|chequing|savings) (?:account|acct\.?)\s*{_NUMBER}?|konto-?(?:nummer|nr\.?)"
        rf"|(?:account|acct\.?|routing)\s*{_NUMBER})(?: is)?[\s:#.]*[0-9][0-9 -]{{5,}}[0-9]\b",
        _is_filled_in,
    ),
    _build_rule("marking", r"(?i)[^\n\f]{0,100}\bconfidential\b[^\n\f]{0,100}", _is_marking),
    _build_rule(
        "marking",
        r"(?i)\b(?:not\s+(?:(?:intended|approved)\s+)?for\s+(?:(?:public|general|external|further)\s+"
        r"(?:release|distribution|disclosure|circulation)|distribution|circulation|publication)"
        r"|for\s+official\s+use\s+only|internal\s+use\s+only|do\s+not\s+(?:distribute|circulate|publish)"
        r"|attorney.client\s+privileged|privileged\s+(?:and|&)\s+confidential|law\s+enforcement\s+sensitive"
        r"|sensitive\s+but\s+unclassified|commercial.in.confidence"
        r"|this\s+(?:document|report|memo|memorandum|draft|paper|letter|file)\s+(?:is|contains)\s+"
        r"(?:strictly\s+)?confidential)\b",
    ),
    _build_rule("marking", rf"{_LINE_START}(?:TOP SECRET|SECRET|RESTRICTED){_LINE_END}"),
    _build_rule("marking", rf"(?i)\b(?:{_RESTRICTION_PHRASES})".replace(" ?", r"\s*").replace(" ", r"\s+")),
    _build_rule(
        "marking",
        _build_label_pattern(rf"(?:strictement |streng |estrictamente |document )?(?:{_RESTRICTION_LABELS})"),
        _is_capitalized,
    ),
    # On later pages, "Draft" is more often a table cell or an entry in a revision history.
    _build_rule("draft", _build_label_pattern(_DRAFT_LABELS), _is_capitalized, max_page=2),
    _build_rule("draft", rf"{_LINE_START}(?:DRAFT\b|(?:PROJET|CONCEPT|MINUTA){_LINE_END})", max_page=1),
    _build_rule("draft", r"(?i)\bdo\s+not\s+(?:cite|quote)\b|\bnot\s+for\s+(?:citation|quotation)", max_page=2),
    _build_rule("copyright", rf"{_COPYRIGHT}[^\n]{{0,80}}\n?[^\n]{{0,15}}\b(?:{_PUBLISHERS})"),
    _build_rule("copyright", rf"\bCopyright:? (?:{_PUBLISHERS})"),
    _build_rule("copyright", rf"\b(?:{_PUBLISHERS})[^\n]{{0,40}}(?:{_COPYRIGHT}|(?i:all rights reserved))"),
)


def build_custom_rule(pattern: str) -> SensitiveDataRule:
    """Return a case-insensitive rule for `pattern`, in which a space between words matches any whitespace."""
    return SensitiveDataRule(CUSTOM_KIND, "(?i)" + re.sub(r"(?<=\w) +(?=\w)", r"\\s+", pattern))


def find_signs(reader: Reader, sha256s: pl.Series, rules: Sequence[SensitiveDataRule]) -> pl.DataFrame:
    """Return the first sign of each kind in each of `sha256s`, with the columns of `SIGN_SCHEMA`."""
    rows: list[tuple[str, str, int, str]] = []
    if rules and len(sha256s):
        with track_progress("Looking for personal data and markings", total=len(sha256s)) as task:
            for texts in stream_texts(reader, sha256s, chunk_size=1000):
                rows += iter_signs(texts, rules)
                task.advance(texts.height)
    signs = pl.DataFrame(rows, SIGN_SCHEMA, orient="row")
    return signs.sort("sha256", "page", "kind", "excerpt").unique(["sha256", "kind"], keep="first", maintain_order=True)


def iter_signs(texts: pl.DataFrame, rules: Sequence[SensitiveDataRule]) -> Iterator[tuple[str, str, int, str]]:
    """Yield the `sha256`, kind, page and excerpt of each rule's first match in each row of `texts`."""
    texts = texts.with_columns(pl.col("text").str.replace_all("\u00a0", " ", literal=True))
    for rule in rules:
        scope = pl.col("text")
        if rule.max_page:
            scope = scope.str.split(PAGE_BREAK).list.head(rule.max_page).list.join(PAGE_BREAK)
        matches = scope.str.extract_all(rule.pattern)
        matching_rows = texts.select("sha256", "text", matches=matches).filter(pl.col("matches").list.len() > 0)
        for sha256, text, candidates in matching_rows.iter_rows():
            if match := next(filter(rule.check, candidates), None):
                yield sha256, rule.kind, *_extract_excerpt(text, match, rule.kind)


def describe_sign(kind: str, page: int, excerpt: str) -> str:
    return f"page {page} has {SIGN_KINDS.get(kind, 'a match of an added pattern')}: “{excerpt}”"


def _extract_excerpt(text: str, match: str, kind: str) -> tuple[int, str]:
    """Return the page number and context of `match`. Numbers are masked (redacted), since plans are shared."""
    start = text.find(match) + len(match) - len(match.lstrip())
    match = match.strip()
    before, after = text[:start], text[start + len(match) :]
    # Keep only complete words of the same line, since a truncated number could escape the mask.
    prefix = re.sub(r"(?s)^.*[\n\f]|^\S*", "", f"\n{before}"[-EXCERPT_MARGIN:], count=1)
    suffix = re.sub(r"(?s)[\n\f].*|\S*\Z", "", f"{after}\n"[:EXCERPT_MARGIN], count=1)
    excerpt = " ".join(f"{prefix}{match[:200]}{suffix}".split())
    if kind != "copyright":
        excerpt = re.sub(r"\d[\d .–-]{4,}\d", lambda run: re.sub(r"\d", "•", run[0][:-2]) + run[0][-2:], excerpt)
    return before.count(PAGE_BREAK) + 1, excerpt
