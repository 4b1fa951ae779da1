"""Sends SIGKILL to the review server at a random time while a client submits decisions."""

import threading
from contextlib import suppress

import httpx

from tests.review.review_client import ReviewClient, connect_client, run_server


def decide_until_killed(workspace, sha256s, random, expected):
    """Start the server, assert that it has the `expected` verdicts, and decide until it is killed.

    `expected` maps hashes to acknowledged verdicts, and is updated. Return the count of acknowledgements.
    """
    confirmed_count = 0
    with run_server(workspace) as (process, url), connect_client(workspace, url) as client:
        review_client = ReviewClient(client, "Ann")
        assert_verdicts(workspace, review_client, expected)
        threading.Timer(random.uniform(0.5, 3.5), process.kill).start()
        with suppress(httpx.TransportError):
            while True:
                sha256, verdict = random.choice(sha256s), random.choice(["in", "out"])
                expected.pop(sha256, None)  # An unacknowledged write may or may not persist.
                review_client.decide(sha256, verdict)
                expected[sha256] = verdict
                confirmed_count += 1
        assert process.wait() == -9
    return confirmed_count


def assert_verdicts(workspace, review_client, expected):
    on_page = {key: verdict for verdict in ("in", "out") for key in review_client.browse(decision=verdict)}
    stored = workspace.query("select sha256, if(in_scope, 'in', 'out') from labels where collection = 'reports'")
    assert expected.items() <= on_page.items()
    assert dict(stored.iter_rows()) == on_page
