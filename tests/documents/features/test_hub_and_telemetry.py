"""Each test runs in a new process, because both libraries read their environment at import."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from onnx import TensorProto, helper

from archivesift.documents.features.embedding import HUB_REVISION

pytestmark = pytest.mark.slow


def run_script(script, home, **variables):
    """Run `script` with an empty `home` and none of the variables that turn telemetry off."""
    home.mkdir()
    environment = {"HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_onnx_runtime_is_imported_with_telemetry_off_and_writes_no_device_id(tmp_path):
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", *ports)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    script = f"""
import os, sys

def check_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])

sys.addaudithook(check_import)
import archivesift.documents.api
from archivesift.documents.features.embedding import Encoder
Encoder("identity", {model.SerializeToString()!r}, b"")._session
"""
    assert run_script(script, tmp_path / "home") == ["1"]
    assert not list((tmp_path / "home").rglob("*"))


def test_a_download_works_with_very_large_timeouts_and_sends_no_telemetry(tmp_path):
    requests = []

    class HubHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_response(200)
            for name, value in {"X-Repo-Commit": HUB_REVISION, "ETag": '"1"', "Content-Length": "2"}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

    script = """
from archivesift.documents.features.embedding import resolve_model_file
print(resolve_model_file("tokenizer.json").read_text())
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY)
"""
    timeouts = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), str(10**12))
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            endpoint = f"http://127.0.0.1:{hub.server_port}"
            assert run_script(script, tmp_path / "home", HF_ENDPOINT=endpoint, **timeouts) == ["{}", "True"]
        finally:
            hub.shutdown()
    assert all(path.endswith("/tokenizer.json") and "agent/" not in agent for path, agent in requests), requests
