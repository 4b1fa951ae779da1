"""Reads an `archives.json`, which is MemGator's list of archives with additional keys.

No message repeats a value from the file, since an address or a header may hold a secret.
"""

import json
import logging
import math
import re
from base64 import b64encode
from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from archivesift.errors import InputError
from archivesift.files.containers import iter_members
from archivesift.files.text import read_text
from archivesift.memento.archives import ARCHIVE_ID, ArchiveList, Endpoint, read_known_rates
from archivesift.memento.limits import LIMIT_RULES, Rule
from archivesift.memento.uris import is_valid_uri
from archivesift.messages import Message

log = logging.getLogger(__name__)

MAX_LIST_CHARACTERS = 2**22

Entry = dict[str, Any]

_ADDRESS_KEYS = ("timemap", "cdx", "timegate", "replay")
_LOGIN = re.compile(r"(https?://)([^/?#]*)@", re.I)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)


def _is_single_line(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable()


def _is_http_url(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"https?://", value, re.I)) and is_valid_uri(value)


def _is_header_mapping(value: Any) -> bool:
    return isinstance(value, dict) and all(_HEADER_NAME.fullmatch(k) and _is_single_line(v) for k, v in value.items())


_ENTRY_LIMIT_RULES = LIMIT_RULES | {"replay_rate": LIMIT_RULES["rate"]}
_RULES: dict[str, Rule] = {
    "ignore": (lambda value: isinstance(value, bool), "true or false, without quotes"),
    **dict.fromkeys(_ADDRESS_KEYS, (_is_http_url, "an http:// or https:// address")),
    **_ENTRY_LIMIT_RULES,
    "known_uri": (lambda value: isinstance(value, str) and is_valid_uri(value), "a URI that it holds"),
    "timeout_seconds": (lambda value: type(value) in (int, float) and 0 < value < math.inf, "a number above 0"),
    "user_agent": (_is_single_line, "one line of text"),
    "headers": (_is_header_mapping, 'an object of names and one-line values, such as {"X-Api-Key": "..."}'),
}
_KEYS = ("id", "name", "probability", "comment", *_RULES)


def read_endpoints(path: Path, archives: ArchiveList) -> list[Endpoint]:
    """Return every entry of `path`, including ignored ones, matched with `archives` by id or host.

    Of two entries for one known archive, the second keeps its listed id, and both share the archive's rate.
    """
    entries = [_validate_entry(entry, f"{path}, entry {n}") for n, entry in enumerate(_read_entries(path), start=1)]
    listed_ids = Counter(entry["id"].lower() for entry in entries)
    if repeated := next((name for name, count in listed_ids.items() if count > 1), None):
        raise InputError(t"{path} lists {repeated!r} twice. Give each archive a unique id.")
    rates = _divide_known_rates(entries, archives, "requests_per_minute")
    replay_rates = _divide_known_rates(entries, archives, "replay_requests_per_minute")
    endpoints: dict[int, Endpoint] = {}
    used_ids = set(listed_ids)
    for index, entry in sorted(enumerate(entries), key=lambda pair: pair[1]["ignore"]):
        match = next(iter(_match_archives(entry, archives)), None)
        archive_id = match if match and match not in used_ids else entry["id"].lower()
        used_ids.add(archive_id)
        endpoints[index] = Endpoint(
            archive_id=archive_id,
            listed_id=entry["id"],
            name=str(entry.get("name") or entry["id"]),
            is_native=archives.is_native(archive_id),
            is_ignored=entry["ignore"],
            mirrors=archive.mirrors if (archive := archives.get(match or "")) else (),
            limits={key: entry[key] for key in _ENTRY_LIMIT_RULES if key in entry},
            known_rate=rates[index],
            known_replay_rate=replay_rates[index],
            known_uri=entry.get("known_uri"),
            timeout_seconds=entry.get("timeout_seconds"),
            user_agent=entry.get("user_agent"),
            headers=entry.get("headers", {}),
            **_parse_addresses(entry),
        )
    return [endpoints[index] for index in sorted(endpoints)]


def _match_archives(entry: Entry, archives: ArchiveList) -> list[str]:
    """Return the ids in `archives` that match the id of `entry`, then those that match its URLs."""
    by_host = (archives.identify_archive(entry[key]) for key in _ADDRESS_KEYS if key in entry)
    return [name for name in (archives.resolve_name(entry["id"]), *by_host) if name and name in archives]


def _divide_known_rates(entries: list[Entry], archives: ArchiveList, column: str) -> list[float | None]:
    # A workspace may give part of a known host an id of its own. That host's limit still applies.
    rates, built_in = read_known_rates(column), ArchiveList.load()
    matched = [{*_match_archives(entry, archives), *_match_archives(entry, built_in)} & set(rates) for entry in entries]
    active = (names for names, entry in zip(matched, entries, strict=True) if not entry["ignore"])
    entry_counts = Counter(name for names in active for name in names)
    return [min((rates[name] / (entry_counts[name] or 1) for name in names), default=None) for names in matched]


def _parse_addresses(entry: Entry) -> dict[str, Any]:
    """Return the four URLs of `entry` without userinfo, and their Authorization headers as `logins`."""
    addresses, logins = dict.fromkeys(_ADDRESS_KEYS, ""), {}
    for key in filter(entry.__contains__, _ADDRESS_KEYS):
        login = _LOGIN.match(address := entry[key])
        address = login[1] + address[login.end() :] if login else address
        # MemGator adds the slash too. Without it, an archive answers 404 for every URI.
        needs_slash = key != "cdx" and "?" not in address and not address.endswith("/")
        addresses[key] = f"{address}/" if needs_slash else address
        if login:
            pair = login[2] if ":" in login[2] else f"{login[2]}:"
            logins[addresses[key]] = f"Basic {b64encode(unquote_to_bytes(pair)).decode()}"
    if addresses["cdx"] and not addresses["replay"]:
        addresses["replay"] = _infer_replay_url(addresses["cdx"], addresses["timegate"])
    return addresses | {"logins": logins}


def _infer_replay_url(cdx: str, timegate: str) -> str:
    """Return Wayback's or pywb's default replay prefix for the CDX API at `cdx`."""
    if timegate:
        return re.sub(r"(?<=/)(timegate|[a-z]{2}_)/$", "", timegate)
    path = cdx.partition("?")[0].rstrip("/")
    if path.endswith("/cdx/search/cdx"):
        return path.removesuffix("cdx/search/cdx") + "web/"
    return re.sub(r"(/timemap)?[/-]cdx$", "", path) + "/"


def _read_entries(path: Path) -> list[Any]:
    text = ""
    for chunk in (chunk for member in iter_members(path) for chunk in read_text(member)):
        if len(text := text + chunk) > MAX_LIST_CHARACTERS:
            raise InputError(t"{path} has over {MAX_LIST_CHARACTERS:,} characters. Is it a list of archives?")
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(t"{path} is not valid JSON ({error}). Correct it.") from error
    if not isinstance(entries, list) or not entries:
        raise InputError(t'{path} must be a list of archives, each with an "id" and a "timemap".')
    return entries


def _validate_entry(raw_entry: Any, location: str) -> Entry:
    """Return `raw_entry` with lowercase keys, as in MemGator, and without empty values."""
    if not isinstance(raw_entry, dict):
        raise InputError(t'{location} must be an object with an "id" and a "timemap".')
    pairs = ((key, value.strip() if isinstance(value, str) else value) for key, value in raw_entry.items())
    entry: Entry = {"ignore": False}
    entry |= {key.strip().lower(): v for key, v in pairs if v is not None and v != ""}
    entry["id"] = str(entry.get("id", ""))
    if not re.match(ARCHIVE_ID, entry["id"]):
        raise InputError(t'{location} has no usable "id". Give it a short name.')
    location = f"{location}, {entry['id']}"
    _warn_of_unknown_keys(entry, location)
    for key, (is_valid_value, expected) in _RULES.items():
        is_needed = key in ("ignore", *_ADDRESS_KEYS) or not entry["ignore"]
        if is_needed and key in entry and not is_valid_value(entry[key]):
            raise InputError(t'{location}: "{key}" must be {expected}.')
    if not entry.keys() & {"timemap", "timegate", "cdx"}:
        raise InputError(
            t'{location}: "timemap" must be an http:// or https:// address. Or give a "timegate" or "cdx".'
        )
    return entry


def _warn_of_unknown_keys(entry: Entry, location: str) -> None:
    for key in (key for key in entry if key not in _KEYS):
        suggestions = get_close_matches(key, _KEYS, n=1) or [valid_key for valid_key in _KEYS if valid_key in key]
        advice = t'Did you mean "{suggestions[0]}"?' if suggestions else t"The keys are {', '.join(_KEYS)}."
        log.warning(Message(t"{location}: the key {json.dumps(key[:40])} is unknown, and has no effect. {advice}"))
