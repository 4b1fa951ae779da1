import socket
from random import Random

import httpx
import pytest

from tests.review.kills import assert_verdicts, decide_until_killed
from tests.review.review_client import ReviewClient, connect_client, run_server

pytestmark = pytest.mark.slow


def test_no_confirmed_decision_is_lost_to_a_kill_or_a_stop(loaded_workspace, crawl):
    sha256s, expected = [pdf.sha256 for pdf in crawl.documents], {}
    confirmed_count = decide_until_killed(loaded_workspace, sha256s, Random(0), expected)
    with run_server(loaded_workspace) as (process, url), connect_client(loaded_workspace, url) as client:
        assert httpx.get(url, timeout=120).status_code == 401
        assert httpx.get(f"{url}/sign-in?token=wrong", timeout=120).status_code == 401
        assert (loaded_workspace.cache / "review-token").stat().st_mode & 0o777 == 0o600
        review_client = ReviewClient(client, "Bo")
        assert_verdicts(loaded_workspace, review_client, expected)
        assert loaded_workspace.query("select * from label_history").height - confirmed_count in (0, 1)
        review_client.decide(sha256s[0], "in")
        process.terminate()
        assert process.wait() == 0
    assert loaded_workspace.query("select sha256 from labels where decided_by = 'Bo'").item() == sha256s[0]


def test_a_port_in_use_gets_one_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("review", "--port", listener.getsockname()[1])
    assert result.exit_code == 1 and "--port" in result.stderr
