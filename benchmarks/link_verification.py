"""Run `archivesift lookup` on the HTML pages of real crawls, replayed by a fake archive, and count its verdicts.

Every page with status 200 should be accepted. The crawls' 4xx pages are replayed with status 200, as soft errors that
should be rejected.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from contextlib import closing
from email.utils import format_datetime
from pathlib import Path

import polars as pl
from aiohttp import web
from warcio.archiveiterator import ArchiveIterator

from archivesift.memento.datetimes import parse_timestamp
from tests.aggregator.servers import COMMAND
from tests.builders.archives import REPLAY_PATH, FakeArchivePool, write_archive_list


def read_captures(path):
    """Return each URI's responses by timestamp, as (status, headers, body)."""
    captures = defaultdict(dict)
    with path.open("rb") as file:
        for record in ArchiveIterator(file):
            if record.rec_type == "response" and record.http_headers:
                timestamp = "".join(filter(str.isdigit, record.rec_headers["WARC-Date"]))[:14]
                headers = {name: value for name in ("Content-Type", "Location") if (value := record.http_headers[name])}
                response = int(record.http_headers.get_statuscode()), headers, record.content_stream().read()
                captures[record.rec_headers["WARC-Target-URI"]][timestamp] = response
    return dict(captures)


def make_replay_handler(captures):
    async def handle(request):
        if not (match := REPLAY_PATH.fullmatch(request.raw_path)) or match["uri_r"] not in captures:
            return None
        by_timestamp = captures[match["uri_r"]]
        timestamp = match["timestamp"] if match["timestamp"] in by_timestamp else max(by_timestamp)
        status, headers, body = by_timestamp[timestamp]
        headers = headers | {"Memento-Datetime": format_datetime(parse_timestamp(timestamp), True)}
        return web.Response(status=200 if 400 <= status < 500 else status, headers=headers, body=body)

    return handle


def look_up_pages(captures, uris):
    """Return the output's rows for `uris`, and the number of replay requests."""
    holdings = {uri_r: sorted(by_timestamp) for uri_r, by_timestamp in captures.items()}
    with closing(FakeArchivePool()) as archives, tempfile.TemporaryDirectory() as directory:
        archive = archives.add("crawl", holdings, handler=make_replay_handler(captures), rate=10_000)
        write_archive_list(Path(directory, "archives.json"), [archive])
        pl.DataFrame({"url": uris}).write_parquet(Path(directory, "in.parquet"))
        arguments = ["--input", "in.parquet", "--output", "out.parquet", "--archives", "archives.json"]
        arguments += ["--workspace", "workspace", "--no-record", "--contact", "benchmark", "--deadline-seconds", "120"]
        subprocess.run([COMMAND, "lookup", *arguments], cwd=directory, stdout=subprocess.DEVNULL, check=False)
        return pl.read_parquet(Path(directory, "out.parquet")), len(archive.targets) - len(archive.timemap_requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crawls", type=Path, nargs="+", help="WARC files.")
    for path in parser.parse_args().crawls:
        captures = read_captures(path)
        latest = {uri_r: by_timestamp[max(by_timestamp)] for uri_r, by_timestamp in captures.items()}
        statuses = {
            uri: status for uri, (status, headers, _) in latest.items() if "html" in headers.get("Content-Type", "")
        }
        page_uris = [uri_r for uri_r, status in statuses.items() if status == 200]
        error_uris = [uri_r for uri_r, status in statuses.items() if 400 <= status < 500]
        rows, replay_count = look_up_pages(captures, page_uris + error_uris)
        pages, errors = (rows.filter(pl.col("url").is_in(uris)) for uris in (page_uris, error_uris))
        rejected = pages.filter(pl.col("archived") != "yes")
        print(
            f"{path.name}: {rejected.height} of {pages.height} pages and {errors.filter(archived='no').height} of "
            f"{errors.height} soft errors rejected, with {replay_count / rows.height:.2f} replay requests a link"
        )
        for uri_r, archived, verification in rejected.select("url", "archived", "verification").iter_rows():
            print(f"  {archived} {verification} {uri_r}")


if __name__ == "__main__":
    main()
