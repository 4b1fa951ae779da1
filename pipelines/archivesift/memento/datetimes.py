"""The datetimes of mementos: HTTP dates, ISO 8601 and archive timestamps, as aware UTC."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

MIN_DATETIME = datetime(1980, 1, 1, tzinfo=UTC)
"""No memento is older. Archives print 1970 or the year 1 when they have lost a date."""

_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTHS = {name: f"{number:02}" for number, name in enumerate(_MONTH_NAMES, start=1)}
_HTTP_DATE = re.compile(r"\w{3}, (\d\d) (\w{3}) (\d{4}) (\d\d:\d\d:\d\d) GMT")
_TIMESTAMP = re.compile(r"(?:[0-9]{2}){2,7}")
_URI_M_TIMESTAMP = re.compile(r"/([0-9]{14})(?:[0-9]{3})?(?:[a-z]{2}_)?/")


def parse_timestamp(digits: str) -> datetime | None:
    """Parse `digits`, a prefix of YYYYMMDDhhmmss of 4 to 14 digits, as the start of that period."""
    if not _TIMESTAMP.fullmatch(digits):
        return None
    padded = digits + "00000101000000"[len(digits) :]
    try:
        return datetime.fromisoformat(f"{padded[:8]}T{padded[8:]}Z")
    except ValueError:
        return None


def parse_http_date(text: str) -> datetime | None:
    """Parse `text` strictly as an RFC 1123 date in GMT, as a TimeGate must (RFC 7089, section 4.5.3)."""
    return parse_datetime(text) if _HTTP_DATE.fullmatch(text) else None


def parse_datetime(text: str) -> datetime | None:
    """Parse `text` as an HTTP date (RFC 7089), or as the ISO 8601 or timestamp that some archives send."""
    try:
        if (match := _HTTP_DATE.fullmatch(text)) and match[2] in _MONTHS:
            return datetime.fromisoformat(f"{match[3]}-{_MONTHS[match[2]]}-{match[1]}T{match[4]}Z")
        text = text.strip()[:64]
        if text.isdigit():
            return parse_timestamp(text)
        parsed = datetime.fromisoformat(text) if text[:4].isdigit() else parsedate_to_datetime(text)
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        return None


def resolve_memento_datetime(declared_datetime: str, uri_m: str, *, latest: datetime) -> datetime | None:
    """Return `declared_datetime`, or else the timestamp in `uri_m`, if from `MIN_DATETIME` to `latest`."""
    parsed = parse_datetime(declared_datetime)
    if parsed and MIN_DATETIME <= parsed <= latest:
        return parsed
    match = _URI_M_TIMESTAMP.search(uri_m)
    parsed = parse_timestamp(match[1]) if match else None
    return parsed if parsed and MIN_DATETIME <= parsed <= latest else None
