"""Real Prometheus and Alertmanager on loopback, run from the files in deploy/."""

import json
import math
import re
import shutil
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode

from broker import HOST, free_port, running
from harness import fetch

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ALERTMANAGER_CONFIG = DEPLOY / "alertmanager/alertmanager.yml"


def rewrite(source, target, replacements):
    text = source.read_text()
    for pattern, replacement in replacements.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{source} no longer has {pattern}"
    target.write_text(text)
    return target


@contextmanager
def running_webhook():
    """Gives its address, and the list to which it adds each notification."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{HOST}:{server.server_port}", received
        finally:
            server.shutdown()


@contextmanager
def running_alertmanager(program, directory, webhook):
    """Only the addresses and the waits differ from the example."""
    changes = {r"127\.0\.0\.1:5001": webhook, r"(group_wait|group_interval): \w+": r"\1: 2s"}
    config = rewrite(ALERTMANAGER_CONFIG, directory / "alertmanager.yml", changes)
    address = f"{HOST}:{free_port()}"
    command = [program, f"--config.file={config}", f"--storage.path={directory / 'data'}"]
    command += [f"--web.listen-address={address}", "--cluster.listen-address="]
    with running(command, directory / "alertmanager.log", "Listening on"):
        yield address


@contextmanager
def running_prometheus(program, directory, worker, alertmanager):
    """The rules run as they are. Only the addresses and the intervals differ from the example."""
    shutil.copytree(DEPLOY / "prometheus/rules", directory / "rules")
    changes = {
        r"127\.0\.0\.1:9464\b": worker,
        r"127\.0\.0\.1:9093\b": alertmanager,
        r"_interval: \w+": "_interval: 1s",
    }
    config = rewrite(DEPLOY / "prometheus/prometheus.yml", directory / "prometheus.yml", changes)
    address = f"{HOST}:{free_port()}"
    command = [program, f"--config.file={config}", f"--storage.tsdb.path={directory / 'data'}"]
    command += [f"--web.listen-address={address}", "--rules.alert.resend-delay=5s"]
    with running(command, directory / "prometheus.log", "ready to receive"):
        yield Prometheus(address)


class Prometheus:
    def __init__(self, address):
        self._address, self._started = address, time.time()

    def get(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"
        return json.loads(fetch(url))["data"]

    def total(self, query):
        return sum(float(each["value"][1]) for each in self.get("query", query=query)["result"])

    def history(self, query):
        """Every finite value that the query has had."""
        span = {"start": self._started, "end": time.time(), "step": 0.5}
        series = self.get("query_range", query=query, **span)["result"]
        values = (float(value) for each in series for _, value in each["values"])
        return [value for value in values if math.isfinite(value)]

    def label_values(self, selector, label):
        return self.get(f"label/{label}/values", **{"match[]": selector})
