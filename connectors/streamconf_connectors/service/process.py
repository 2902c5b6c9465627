"""A worker as a process: signals, logs, endpoints and the exit."""

import gc
import logging
import os
import signal
import sys
import threading
from typing import NoReturn

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

from streamconf.errors import StreamconfError
from streamconf_connectors.kafka.client import connect
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.endpoints import start_endpoints
from streamconf_connectors.service.engine import Engine
from streamconf_connectors.service.logs import start_logging
from streamconf_connectors.service.metrics import PREFIX, WorkerCollector
from streamconf_connectors.service.worker import Worker

log = logging.getLogger(__name__)
STOP_SECONDS = 25


def run_worker(config: Config) -> NoReturn:
    settings = config.service
    start_logging(settings.log_format)
    Engine.new(config.monitor).host_files(config.model_files)  # a bad file fails at once
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    step_seconds = Histogram(
        f"{PREFIX}processing_seconds",
        "Time to process one batch and commit it.",
        ["name"],
        registry=registry,
    ).labels(settings.name)
    worker = Worker(connect(config.kafka), config, step_seconds.observe)
    registry.register(WorkerCollector(worker, settings))
    facts: dict[str, str | None] = {"group": settings.group_id, "metrics": None}
    if settings.metrics_port:
        probes = {"/healthz": worker.is_healthy, "/readyz": worker.is_ready}
        start_endpoints(settings.metrics_host, settings.metrics_port, registry, probes)
        facts["metrics"] = f"http://{settings.metrics_host}:{settings.metrics_port}/metrics"
    stop = _stop_on_signals()
    # Batches hold many young objects and no cycles, and a commit needs the lock for each reply.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.001)
    log.info("serving", extra=facts)
    try:
        worker.run(stop)
    except StreamconfError as error:
        _exit(1, logging.ERROR, str(error))
    except Exception:
        sys.excepthook(*sys.exc_info())
        _exit(1, logging.ERROR, "stopped by a fault in streamconf; all that was committed is kept")
    _exit(0, logging.INFO, "stopped")


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()

    def give_up(*_: object) -> None:
        _exit(1, logging.WARNING, "stopped without a last snapshot; all that was committed is kept")

    def ask_to_stop(*_: object) -> None:
        if stop.is_set():
            give_up()
        stop.set()
        threading.Timer(STOP_SECONDS, give_up).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, ask_to_stop)
    return stop


def _exit(code: int, level: int, message: str) -> NoReturn:
    log.log(level, message)
    os._exit(code)  # a thread may be waiting for a broker that is gone
