"""The whole loop from cold, on one server that is never restarted: traffic, refresh, drift, refresh.

    python -m benchmarks.aggregator_loop DATA build/loop

Each refresh is a run of the `routing-refresh` flow on a local Prefect server.
"""

import asyncio
import subprocess
import sys

import numpy as np

from archivesift.aggregator.refresh import refresh_aggregator
from archivesift.store.registry import Registry
from archivesift_flows.server import find_free_port, start_server
from benchmarks import aggregator_setup as harness
from tests.aggregator.servers import wait_until

EARLY, LATE = "requests-2016-2017", "requests-2023-2025"
COLD_URIS, DRIFT_URIS = 3500, 2200
RUN_FLOW = "from archivesift_flows.refresh import routing_refresh; routing_refresh()"
ESTIMATE = "select round(recall, 3), round(low, 3), round(high, 3) from live_recall where version = $version"


def send_traffic(title, traffic, aggregator, archives, workspace):
    before, version = harness.count_requests(archives), aggregator.get_health()["router_version"]
    replay = asyncio.run(harness.replay_requests(aggregator, traffic.uris, clients=20))
    alerts = refresh_aggregator(workspace).alerts
    print(
        f"{title}: version {version}, {len(traffic.uris):,} URIs, {traffic.is_held.sum():,} pairs, "
        f"{(harness.count_requests(archives) - before) / len(traffic.uris):.2f} requests a URI, "
        f"recall {replay.was_asked[traffic.is_held].mean():.3f}, "
        f"live estimate {workspace.query(ESTIMATE, version=version).rows()}, "
        f"alerts {[alert.kind for alert in alerts]}",
        flush=True,
    )


def run_refresh(prefect, aggregator, workspace):
    subprocess.run([sys.executable, "-c", RUN_FLOW], env=prefect.environment, check=True, stdout=sys.stderr)
    version = Registry(workspace).get_current_version("router")
    wait_until(lambda: aggregator.get_health()["router_version"] == version)


def main():
    parser = harness.create_parser(__doc__)
    data, directory = vars(parser.parse_args()).values()
    early, late = (harness.read_traffic(directory, data, name) for name in (EARLY, LATE))
    all_traffic = harness.Traffic(early.uris + late.uris, np.vstack([early.is_held, late.is_held]))
    workspace = harness.create_empty_workspace(directory / "cold")
    with (
        harness.run_aggregator(workspace, all_traffic, *harness.UNLIMITED, time_scale=0) as (aggregator, archives),
        start_server(workspace, port=find_free_port()) as prefect,
    ):
        stage = (aggregator, archives, workspace)
        send_traffic("2016-2017, no model", early[:COLD_URIS], *stage)
        run_refresh(prefect, aggregator, workspace)
        send_traffic("2016-2017, after a refresh", early[COLD_URIS:], *stage)
        send_traffic("2023-2025", late[:DRIFT_URIS], *stage)
        run_refresh(prefect, aggregator, workspace)
        send_traffic("2023-2025, after a refresh", late[DRIFT_URIS:], *stage)


if __name__ == "__main__":
    main()
