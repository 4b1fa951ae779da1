"""Reads each capture's archived HTTP status and media type from a CDX API's response."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple


class CaptureStatus(NamedTuple):
    status: int
    media_type: str


def parse_capture_statuses(text: str) -> dict[str, CaptureStatus]:
    """Return the statuses in `text` by timestamp, and the lowest of several for one timestamp.

    A row without a status, such as a revisit, is omitted. So is everything after a damaged row.
    """
    statuses: dict[str, CaptureStatus] = {}
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        for row in _iter_rows(text.strip()):
            timestamp, code = str(row.get("timestamp")), str(row.get("status", row.get("statuscode")))
            if code.isdecimal():
                status = CaptureStatus(int(code), str(row.get("mime", row.get("mimetype", ""))).lower())
                statuses[timestamp] = min(status, statuses.get(timestamp, status))
    return statuses


def _iter_rows(text: str) -> Iterator[dict[str, Any]]:
    if text.startswith("["):
        names, *rows = json.loads(text)
        yield from (dict(zip(names, row, strict=False)) for row in rows)
        return
    for line in text.split("\n"):
        fields = line.split(" ", 2)
        if line.startswith("{"):
            yield json.loads(line)
        elif fields[-1].startswith("{"):
            yield {"timestamp": fields[1], **json.loads(fields[-1])}
        else:
            yield dict(zip(("urlkey", "timestamp", "url", "mime", "status"), line.split(), strict=False))
