from random import Random

import pytest

from tests.faults.harness import OPERATIONS, Harness

pytestmark = pytest.mark.slow
KILLED = ["loading dumps", "loading a crawl", "publishing", "exporting", "compacting", "updating a backup"]
PREREQUISITES = ["loading labels", "training a router", "training a classifier", "classifying", "backing up"]


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return Harness(tmp_path_factory.mktemp("kills"), KILLED + PREREQUISITES)


@pytest.mark.parametrize("operation", KILLED)
def test_a_rerun_after_a_kill_equals_the_baseline_run(harness, operation):
    assert harness.kill_and_rerun(operation, Random(list(OPERATIONS).index(operation))) == []
