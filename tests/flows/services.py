"""`archivesift up` as a process, and its Prefect server as a user's script would call it."""

import os
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil

from tests.aggregator.servers import COMMAND, wait_until

FINAL_STATES = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}
POLL_SECONDS = 0.75  # The server shares its cores with the runs.
SSL_CONTEXT = httpx.create_ssl_context()  # Otherwise each request loads the certificates again.


@dataclass
class RunningServices:
    process: subprocess.Popen
    prefect_url: str
    review_url: str | None
    auth_string: str

    def call_api(self, route, body=None, method=None):
        method = method or ("GET" if body is None else "POST")
        auth = tuple(self.auth_string.split(":"))
        url = f"{self.prefect_url}/api/{route}"
        response = httpx.request(method, url, json=body, auth=auth, timeout=120, verify=SSL_CONTEXT)
        return response.raise_for_status().json() if response.content else None

    def get_deployment(self, name):
        return self.call_api(f"deployments/name/{name}/{name}")

    def start_run(self, deployment, **parameters):
        route = f"deployments/{self.get_deployment(deployment)['id']}/create_flow_run"
        return self.call_api(route, {"parameters": parameters})["id"]

    def wait_for_final_state(self, run_id):
        """Wait for a run, and return its last state."""
        wait_until(
            lambda: self.call_api(f"flow_runs/{run_id}")["state_type"] in FINAL_STATES, interval_seconds=POLL_SECONDS
        )
        return self.call_api(f"flow_runs/{run_id}")["state"]

    def wait_for_success(self, run_id):
        """Wait for a run that must succeed, and return its artifacts by key."""
        state = self.wait_for_final_state(run_id)
        assert state["type"] == "COMPLETED", state["message"]
        return self.get_artifacts(run_id)

    def wait_for_failure(self, run_id):
        """Wait for a run that must fail without a traceback, and return its message."""
        state = self.wait_for_final_state(run_id)
        assert state["type"] == "FAILED"
        pid = int(self.call_api(f"flow_runs/{run_id}")["infrastructure_pid"].rpartition(":")[2])
        wait_until(
            lambda: not psutil.pid_exists(pid), interval_seconds=POLL_SECONDS
        )  # The process sends its last logs as it exits.
        lines = self.call_api("logs/filter", {"logs": {"flow_run_id": {"any_": [run_id]}}})
        assert lines and not any("Traceback" in line["message"] for line in lines)
        return state["message"]

    def list_tasks(self, run_id):
        """Return a run's tasks in the order in which they started."""
        task_filter = {"flow_runs": {"id": {"any_": [run_id]}}, "sort": "EXPECTED_START_TIME_ASC"}
        return self.call_api("task_runs/filter", task_filter)

    def get_artifacts(self, run_id):
        artifacts = self.call_api("artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run_id]}}})
        return {artifact["key"]: artifact for artifact in artifacts if artifact["type"] != "progress"}


@contextmanager
def start_services(workspace_directory, *, cwd, environment=None):
    command = [COMMAND, "up", "--workspace", workspace_directory, "--port", "0", "--review-port", "0"]
    environment = os.environ | (environment or {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd, env=environment) as process:
        try:
            yield RunningServices(process, *(process.stdout.readline().split()[-1] for _ in range(3)))
        finally:
            process.send_signal(signal.SIGINT)
