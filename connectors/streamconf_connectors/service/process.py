"""A worker as a process: signals, logs and the exit."""

import gc
import json
import logging
import os
import signal
import sys
import threading
from datetime import UTC, datetime
from typing import NoReturn

from streamconf.errors import InputError, SettingsError, StreamconfError
from streamconf_connectors.hosting import Host
from streamconf_connectors.kafka.client import Partition, connect
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.metrics import start_endpoints
from streamconf_connectors.service.worker import Worker

log = logging.getLogger(__name__)
STOP_SECONDS = 25
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message"}


def run_worker(config: Config) -> NoReturn:
    settings = config.service
    _start_logging(settings.log_format)
    _check_model_files(config)
    worker = Worker(connect(config.kafka), config)
    address = start_endpoints(worker, settings) if settings.metrics_port else None
    stop = _stop_on_signals()
    # Batches hold many young objects and no cycles, and a commit needs the lock for each reply.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.001)
    log.info("serving", extra={"group": settings.group_id, "metrics": address})
    try:
        worker.run(stop)
    except StreamconfError as error:
        _exit(1, logging.ERROR, str(error))
    except Exception:
        sys.excepthook(*sys.exc_info())
        _exit(1, logging.ERROR, "stopped by a fault in streamconf; all that was committed is kept")
    _exit(0, logging.INFO, "stopped")


def _check_model_files(config: Config) -> None:
    """A bad file fails at once. One that stored state knows may have outlived its library."""
    settings = config.service
    try:
        for name, file in config.model_files.items():
            Host(1).add(name, file)
    except InputError as error:
        first = Partition(settings.topic("predictions"), 0)
        is_final = isinstance(error, SettingsError)
        if is_final or not connect(config.kafka).has_committed(settings.group_id, first):
            raise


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


def _start_logging(log_format: str) -> None:
    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            head = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
            fields = {k: v for k, v in vars(record).items() if k not in _STANDARD_FIELDS}
            if log_format == "json":
                return json.dumps(head | fields, default=str)
            pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
            return " ".join([*head.values(), *pairs])

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # The client logs each retry. What fails for good reaches the worker, which says so once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
