"""Validates and canonicalizes URI-Rs, and extracts hosts and domains. An invalid URI never raises."""

import ipaddress
import re
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import idna
import polars as pl
from publicsuffixlist import PublicSuffixList

MAX_URI_CHARACTERS = 8192

# For both `re` and Polars: the scheme, the authority without userinfo, and the path with the query.
_PARTS = (
    r"^(?:((?i:http|https|ftp))://(?:[^/?#\x00-\x20]*@)?|//)?([^/?#@\x00-\x20]+)"
    r"([/?][^#\x00-\x1f\x7f�]*)?(?:#[^\x00-\x1f\x7f]*)?$"
)
_URI = re.compile(_PARTS.removesuffix("$"))
_AUTHORITY = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^:]+)(?::([0-9]{0,5}))?")
_HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
# The colon of the scheme is encoded, or the first slash after it or after the host.
_WRAPPED = r"^(?i:(?:https?|ftp)(?:%3A|:/?%2F)|(?:(?:https?|ftp)://)?[^/?#@]*%2F[^/?#@]*(?:[/?#]|$))"
# An email address, or a URI whose scheme takes no "//". Other text before a colon may be a host or a user name.
_NON_WEB_URI = re.compile(
    r"[^:/?#@]+@[^/?#]*$|(?:about|acct|blob|callto|data|dns|doi|fax|geo|javascript|magnet|mailto|news|sips?|skype|sms"
    r"|tel|urn|xmpp):",
    re.IGNORECASE,
)
_DEFAULT_PORTS = {"http": 80, "https": 443, "ftp": 21}


class _Authority(NamedTuple):
    host: str
    key: str
    domain: str


def unwrap_uri(text: str) -> str:
    """Trim `text`, and percent-decode it once if the whole URI was encoded, with or without its slashes."""
    text = text.strip()
    return unquote(text) if re.match(_WRAPPED, text) else text


def add_default_scheme(uri_r: str) -> str:
    """Prefix `uri_r` with `http://` if it has no scheme, as MemGator does. An email address stays invalid."""
    has_scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", uri_r) or _NON_WEB_URI.match(uri_r)
    return uri_r if has_scheme else f"http://{uri_r.removeprefix('//')}"


def strip_userinfo(uri_r: str) -> str:
    """Return `uri_r` without `user:password@`."""
    has_userinfo = "@" in uri_r and not _NON_WEB_URI.match(uri_r)
    return re.sub(r"^((?:[A-Za-z]+:)?//)?[^/?#]*@", r"\1", uri_r) if has_userinfo else uri_r


def is_valid_uri(uri_r: str) -> bool:
    """Return whether `uri_r` has the scheme HTTP, HTTPS, FTP or none, and a valid host and port."""
    return _parse_uri(uri_r) is not None


def get_uri_key(uri_r: str) -> str | None:
    """Return the canonical key of `uri_r`, or None if it is invalid.

    It ignores the scheme, userinfo, `www.`, host case, default port, punycode and fragment.
    """
    parsed = _parse_uri(uri_r)
    return f"{parsed[0].key}/{parsed[1].removeprefix('/')}" if parsed else None


def get_host(uri_r: str) -> str | None:
    """Return the host of `uri_r` in lower case and punycode, without its port."""
    parsed = _parse_uri(uri_r)
    return parsed[0].host if parsed else None


def get_domain(uri_r: str) -> str | None:
    """Return the registered domain of `uri_r` by the Public Suffix List, or else its host."""
    parsed = _parse_uri(uri_r)
    return parsed[0].domain if parsed else None


def unwrap_uris(uris: pl.Series) -> pl.Series:
    """Apply `unwrap_uri` to each of `uris`."""
    uris = uris.str.strip_chars()
    wrapped = uris.filter(uris.str.contains(_WRAPPED)).unique()
    return uris.replace(wrapped, [unwrap_uri(uri) for uri in wrapped]) if len(wrapped) else uris


def describe_uris(uris: pl.Series) -> pl.DataFrame:
    """Return `uri_key`, `host` and `domain` for each URI, in order; all null for an invalid one."""
    short = pl.when(pl.col("uri").str.len_chars() <= MAX_URI_CHARACTERS).then("uri")
    groups = short.str.extract_groups(_PARTS).struct.rename_fields(["scheme", "authority", "path"])
    parts = uris.cast(pl.String).to_frame("uri").select(groups.struct.unnest())
    parts = parts.with_columns(pl.col("scheme", "path").fill_null(""))
    pairs = parts.select("scheme", "authority").drop_nulls().unique().iter_rows()
    schema = dict.fromkeys(("scheme", "authority", *_Authority._fields), pl.String)
    sites = pl.DataFrame([(*pair, *site) for pair in pairs if (site := _parse_authority(*pair))], schema, orient="row")
    return parts.join(sites, on=["scheme", "authority"], how="left", maintain_order="left").select(
        uri_key=pl.col("key") + "/" + pl.col("path").str.strip_prefix("/"), host="host", domain="domain"
    )


@cache
def load_public_suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def _parse_uri(uri_r: str) -> tuple[_Authority, str] | None:
    match = _URI.fullmatch(uri_r) if len(uri_r) <= MAX_URI_CHARACTERS else None
    site = _parse_authority(match[1] or "", match[2]) if match else None
    return (site, match[3] or "") if match and site else None


@lru_cache(maxsize=2**14)
def _parse_authority(scheme: str, authority: str) -> _Authority | None:
    match = _AUTHORITY.fullmatch(authority)
    host = _normalize_host(match[1]) if match else None
    if not match or not host or not (scheme or "." in host):
        return None
    default_port = _DEFAULT_PORTS.get(scheme.lower(), 80)
    port = int(match[2] or default_port)
    if not 0 < port < 2**16:
        return None
    key = host.removeprefix("www.") if host.count(".") > 1 else host
    domain = host if _is_ip_address(host) else load_public_suffixes().privatesuffix(key) or key
    return _Authority(host, key if port == default_port else f"{key}:{port}", domain)


def _is_ip_address(host: str) -> bool:
    return host.startswith("[") or host.rpartition(".")[2].isdigit()


def _normalize_host(host: str) -> str | None:
    try:
        if host.startswith("["):
            return f"[{ipaddress.IPv6Address(host[1:-1])}]"
        host = unquote(host)
        if not host.isascii():
            labels = idna.uts46_remap(host[:1000], std3_rules=False).split(".")
            # Python's codec accepts emoji hosts, which IDNA 2008 forbids but archives hold.
            host = ".".join(x if x.isascii() else f"xn--{x[:64].encode('punycode').decode()}" for x in labels)
        host = host.lower().removesuffix(".")
        if _is_ip_address(host):
            return str(ipaddress.IPv4Address(host))
    except ValueError:
        return None
    return host if len(host) <= 253 and _HOST_NAME.fullmatch(host) else None
