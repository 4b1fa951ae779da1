"""A collection's sensitive data settings: the disabled built-in kinds, and its custom patterns."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from archivesift.deposit.export.options import SignOptions
from archivesift.deposit.export.sensitive import BUILT_IN_RULES, SIGN_KINDS, SensitiveDataRule, build_custom_rule
from archivesift.documents.labels.collections import check_collection
from archivesift.errors import InputError
from archivesift.reports.report import Report
from archivesift.store.layout import validate_name
from archivesift.store.locks import Lock
from archivesift.store.workspace import QuerySource, Workspace

MAX_PATTERNS = 200
MAX_PATTERN_CHARACTERS = 500
NO_GUARANTEE = "The signs do not cover names, addresses, medical details, attachments or pictures."


@dataclass(frozen=True)
class SensitiveDataSettings:
    collection: str
    kinds_off: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()

    def build_rules(self) -> list[SensitiveDataRule]:
        built_in = (rule for rule in BUILT_IN_RULES if rule.kind not in self.kinds_off)
        return [*built_in, *map(build_custom_rule, self.patterns)]

    def build_report(self) -> Report:
        rows = [(kind, text, "off" if kind in self.kinds_off else "on") for kind, text in SIGN_KINDS.items()]
        rows += [("pattern", pattern, "on") for pattern in self.patterns]
        table = pl.DataFrame(rows, ["kind", "looks for", "state"], orient="row")
        return Report(f"What makes a PDF of {self.collection} wait").add_table(table).add_text(NO_GUARANTEE)


def read_sign_settings(reader: QuerySource, collection: str) -> SensitiveDataSettings:
    query = """
        select kinds_off, patterns from stored.sign_settings
        where collection = $collection order by loaded_at desc limit 1
    """
    latest = reader.query(query, collection=collection).rows()
    return SensitiveDataSettings(collection, *map(tuple, latest[0] if latest else ()))


def save_sign_settings(
    workspace: Workspace, collection: str, *, kinds_off: Collection[str], patterns: Collection[str]
) -> SensitiveDataSettings:
    """Validate `kinds_off` and `patterns`, and replace the settings of `collection` with them."""
    _check_kinds(kinds_off)
    if len(patterns := list(dict.fromkeys(map(_validate_pattern, patterns)))) > MAX_PATTERNS:
        raise InputError(t"A collection can have {MAX_PATTERNS} patterns. Join some with |.")
    row = {"collection": [collection], "kinds_off": [sorted(set(kinds_off))], "patterns": [patterns]}
    workspace.append_rows({"collection": validate_name(collection, "collection")}, "sign_settings", pl.DataFrame(row))
    return SensitiveDataSettings(collection, tuple(sorted(set(kinds_off))), tuple(patterns))


def change_sign_settings(workspace: Workspace, options: SignOptions) -> SensitiveDataSettings:
    """Apply the changes in `options`, if any, and return the resulting settings."""
    check_collection(workspace, collection := options.collection)
    off, on, add, drop = options.off, options.on, options.add, options.drop
    _check_kinds(on)
    with workspace.lock(Lock.SIGNS, collection):
        settings = read_sign_settings(workspace, collection)
        if unknown := set(drop) - set(settings.patterns):
            raise InputError(t"{collection!r} has no pattern {min(unknown)!r}. Give it as it was added.")
        if not (off or on or add or drop):
            return settings
        kinds_off = {*settings.kinds_off, *off} - set(on)
        patterns = [pattern for pattern in (*settings.patterns, *add) if pattern not in drop]
        return save_sign_settings(workspace, collection, kinds_off=kinds_off, patterns=patterns)


def _check_kinds(kinds: Collection[str]) -> None:
    if unknown := set(kinds) - set(SIGN_KINDS):
        raise InputError(t"There is no kind of sign {min(unknown)!r}. Choose from: {', '.join(SIGN_KINDS)}.")


def _validate_pattern(pattern: str) -> str:
    if len(pattern := pattern.strip()) > MAX_PATTERN_CHARACTERS:
        raise InputError(t"A pattern can have {MAX_PATTERN_CHARACTERS} characters. Split it into several.")
    try:
        matches_empty_text = pl.Series([""]).str.contains(build_custom_rule(pattern).pattern).item()
    except pl.exceptions.ComputeError as error:
        cause = str(error).rpartition("error: ")[2].partition("\n")[0].rstrip(".")
        raise InputError(
            t"The pattern {pattern!r} cannot be used: {cause}. Put a \\ before a sign that stands for itself."
        ) from error
    if matches_empty_text:
        raise InputError(t"The pattern {pattern!r} matches empty text, and so every PDF. Make it narrower.")
    return pattern
