"""Log lines with named fields, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if self._as_json:
            return json.dumps(head | fields, default=str)
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return " ".join([*head.values(), *pairs])


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=log_format == "json"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # The client logs each retry. What fails for good reaches the worker, which says so once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
