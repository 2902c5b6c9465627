"""The demo feed, the stack's worker and the CronJob's command, on a real broker."""

import json
import os
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

from containers import DEPLOY, mounted_arguments
from harness import HOST, eventually

FEED = DEPLOY / "compose/feed.py"
FLIGHTS = 600


def kernels(cache_log):
    """A file of numba's cache is one kernel for one set of argument types."""
    return set(re.findall(r"\[cache\] data (?:loaded from|saved to) '(.*)'", cache_log))


def test_the_feed_keeps_its_pace():
    paced = runpy.run_path(str(FEED))["paced"]
    waits = []
    clock = SimpleNamespace(monotonic=lambda: sum(waits), sleep=waits.append)
    paced.__globals__["time"] = clock
    events = [("labels", "JFK", {"time": f"2013-02-01T{hour}:00:00Z"}) for hour in (13, 10, 11)]
    assert [clock.monotonic() for _ in paced(events, 1800)] == [0, 2, 6]


def test_from_the_feed_to_a_published_model(stack, manifests, service, tmp_path, capfd):
    report_kernels = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    _, *flags = stack["worker"]["command"]
    create = flags.index("--create-inputs")  # the harness sets the addresses
    worker = service.start(*flags[create : create + 2], **report_kernels)
    eventually(lambda: worker.log.count("took a partition") == 4 and worker.get("/readyz"))
    *probe, program = stack["worker"]["healthcheck"]["test"][2:]
    program = program.replace("127.0.0.1:9464", f"{HOST}:{worker.port}")
    subprocess.run([sys.executable, *probe, program], check=True)

    target = ["--name", service.name, "--bootstrap-servers", service.address]
    feed = [sys.executable, FEED, *target, "--speed", "1e5", "--flights", str(FLIGHTS)]
    subprocess.run(feed, check=True)
    labels = service.messages("labels")
    assert 0.9 * FLIGHTS < len(labels) <= FLIGHTS
    assert len({label.partition for label in labels}) == 4
    # Under a wrong message key, most labels would wait for ever in another partition.
    worker.wait_for("labels_total", len(labels))
    worker.wait_for("predictions_total", FLIGHTS)
    assert sorted(int(each["id"]) for each in service.read("intervals")) == [*range(1, FLIGHTS + 1)]

    job = mounted_arguments(manifests, "CronJob", tmp_path)
    result = service.run(*job, "--security-protocol=PLAINTEXT", "--sasl-username=")
    assert result.returncode == 0, result.stderr
    model = json.loads((tmp_path / "tmp/chosen/selection.json").read_text())["model"]
    record = {"id": "new", "features": {"dep_delay": 5, "origin": "JFK"}}
    eventually(lambda: model in worker.log)
    service.send("predictions", [record])
    eventually(lambda: worker.total("model_served_total", model=model))
    worker.stop()
    assert service.read("rejected") == []

    used = kernels(capfd.readouterr().out)
    build = [sys.executable, DEPLOY / "docker/compile_kernels.py"]
    built = subprocess.check_output(build, env=os.environ | report_kernels, text=True)
    assert used
    assert used <= kernels(built)
