"""The options of `serve`, `probe`, `archives check` and `forget`."""

import math
import re
from dataclasses import dataclass, fields, replace
from importlib import metadata
from pathlib import Path
from typing import Annotated

from archivesift.errors import InputError
from archivesift.memento.limits import LIMIT_RULES, RateLimits
from archivesift.messages import MessageLike, OptionName, SetOption
from archivesift.options import Help, Options

MAX_KEEP_DAYS = 36_500
PUBLIC_LIST_NAME = "public"

_BASE_URL = re.compile(r"https?://[A-Za-z0-9.:\[\]_-]+(?:/[A-Za-z0-9._~-]+)*/?")

ARCHIVES = Help(f"MemGator's archives.json, or `{PUBLIC_LIST_NAME}` for the built-in list.", "FILE")
DATASET = Help("The dataset that receives the lookups.", "NAME")
ROUTER_NAME = Help("The router whose current version picks the archives.", "NAME")
ASK_EVERYONE = Help("Ask every archive for every URI, without the router.")
SEED = Help("Decides which URIs are explored.")
NO_RECORD = Help("Write no looked-up URI to the workspace. The cache stays in memory.")
_CONTACT = Help("Your email address or URL, sent in the User-Agent.")
_USER_AGENT = Help("The whole User-Agent to send. {CONTACT} in it stands for the contact.")
_DEADLINE = Help("How long to wait for the archives.")
_RATE = Help("Most requests a second to one archive. A known archive's own limit may be lower.")
_CONCURRENCY = Help("Most requests at once to one archive.")
_DAILY_QUOTA = Help("Most requests to one archive in a UTC day.")
_MAX_RESPONSE = Help("Largest TimeMap or memento to take from an archive.")
_CHECK_INTERVAL = Help("After this long without a hit, ask an archive for a URI that it is known to hold.")


@dataclass(frozen=True, kw_only=True)
class AggregatorSettings(Options):
    """The server's options that other operations inherit. The field names are stored JSON keys."""

    base_url: Annotated[str | None, Help("Our public address, behind a reverse proxy.")] = None
    contact: Annotated[str | None, _CONTACT] = None
    user_agent: Annotated[str | None, _USER_AGENT] = None
    name: Annotated[str, ROUTER_NAME] = "router"
    ask_everyone: Annotated[bool, ASK_EVERYONE] = False
    rounds: Annotated[int, Help("With 2, the first archives' answers decide on the others.", minimum=1, maximum=2)] = 2
    fixed_levels: Annotated[bool, Help("Do not adjust the router's probabilities to the traffic.")] = False
    explore: Annotated[float, Help("Fraction of URIs for which skipped archives are asked too.")] = 0.05
    seed: Annotated[int, SEED] = 0
    dataset: Annotated[str, DATASET] = "traffic"
    deadline_seconds: Annotated[float, _DEADLINE] = 30
    rate: Annotated[float, _RATE] = RateLimits.rate
    concurrency: Annotated[int, _CONCURRENCY] = RateLimits.concurrency
    daily_quota: Annotated[int, _DAILY_QUOTA] = RateLimits.daily_quota
    max_response_mb: Annotated[float, _MAX_RESPONSE] = 100
    check_minutes: Annotated[float, _CHECK_INTERVAL] = 60
    hit_hours: Annotated[float, Help("How long a TimeMap is cached.")] = 168
    miss_hours: Annotated[float, Help("How long a miss is cached.")] = 24
    cache_mb: Annotated[float, Help("Largest size of the cache.")] = 1_000
    keep_days: Annotated[float | None, Help("Erase lookups and cached answers after N days.", "N")] = None
    no_record: Annotated[bool, NO_RECORD] = False
    access_log: Annotated[bool, Help("Log each request, with its URI and the client's address.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, (is_valid, expected) in LIMIT_RULES.items():
            self._check_option(name, is_valid(getattr(self, name)), expected)
        for name in ("deadline_seconds", "cache_mb", "max_response_mb", "check_minutes"):
            self._check_option(name, 0 < getattr(self, name) < math.inf, "a number above 0")
        for name in ("hit_hours", "miss_hours"):
            self._check_option(name, getattr(self, name) >= 0, "0 or more")
        for name in ("contact", "user_agent"):
            self._check_option(name, (getattr(self, name) or "").isprintable(), "one line")
        self._check_option("explore", 0 <= self.explore <= 1, "a fraction from 0 to 1, such as 0.05")
        self._check_option(
            "keep_days",
            self.keep_days is None or 0 < self.keep_days <= MAX_KEEP_DAYS,
            t"above 0 and at most {MAX_KEEP_DAYS:,}. To keep nothing, {SetOption('no_record', True)}",
        )
        is_url = self.base_url is None or bool(_BASE_URL.fullmatch(self.base_url))
        self._check_option("base_url", is_url, "an address such as https://example.org/memento")

    def _check_option(self, name: str, is_valid: bool, expected: MessageLike) -> None:
        if not is_valid:
            raise InputError(t"{OptionName(name)} must be {expected}.")

    @property
    def full_user_agent(self) -> str:
        """The User-Agent header. As in MemGator, `contact` replaces `{CONTACT}` in `user_agent`."""
        if self.user_agent:
            return self.user_agent.replace("{CONTACT}", self.contact or "")
        product = f"archivesift/{metadata.version('archivesift')}"
        return f"{product} <{self.contact}>" if self.contact else product


@dataclass(frozen=True, kw_only=True)
class ServeOptions(AggregatorSettings):
    archives: Annotated[str, ARCHIVES]
    host: Annotated[str, Help("The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Help("The port; 0 takes a free one.", minimum=0, maximum=65535)] = 1208


@dataclass(frozen=True, kw_only=True)
class SettingsOverrides(Options):
    """The options of an operation that inherits the server's settings. None keeps the server's value."""

    contact: Annotated[str | None, _CONTACT] = None
    user_agent: Annotated[str | None, _USER_AGENT] = None
    deadline_seconds: Annotated[float | None, _DEADLINE] = None
    rate: Annotated[float | None, _RATE] = None
    concurrency: Annotated[int | None, _CONCURRENCY] = None
    daily_quota: Annotated[int | None, _DAILY_QUOTA] = None
    max_response_mb: Annotated[float | None, _MAX_RESPONSE] = None
    check_minutes: Annotated[float | None, _CHECK_INTERVAL] = None

    def override_settings(self, settings: AggregatorSettings) -> AggregatorSettings:
        """Return `settings` with each field of the same name replaced, unless its option is None or False."""
        values = {field.name: getattr(self, field.name, None) for field in fields(settings)}
        return replace(settings, **{k: v for k, v in values.items() if v is not None and v is not False})


@dataclass(frozen=True, kw_only=True)
class _ProbeInputs:
    file: Annotated[Path, Help("URIs, one to a line or in a column; - for standard input.")]
    archives: Annotated[str, ARCHIVES]
    dataset: Annotated[str, DATASET]


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(SettingsOverrides, _ProbeInputs):
    """The last base class comes first in the help and in the form."""


@dataclass(frozen=True, kw_only=True)
class _CheckInputs:
    archives: Annotated[str, ARCHIVES]


@dataclass(frozen=True, kw_only=True)
class CheckArchivesOptions(SettingsOverrides, _CheckInputs):
    pass


@dataclass(frozen=True, kw_only=True)
class ForgetOptions(Options):
    target: Annotated[str, Help("One URI, or a host with all its subdomains.", "URI-OR-HOST")]
