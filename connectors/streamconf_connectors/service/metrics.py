"""A worker's /metrics, read from the tasks when they are scraped, and its /healthz and /readyz."""

import socket
import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from streamconf.errors import SettingsError
from streamconf.monitor import Counts, Status, Tally
from streamconf_connectors.service.config import ServiceSettings
from streamconf_connectors.service.consumer import MERGED_BUFFERS
from streamconf_connectors.service.decode import UNREADABLE_REASONS
from streamconf_connectors.service.shard import BAD_CONTROL, Shard
from streamconf_connectors.service.task import Task
from streamconf_connectors.service.worker import Worker

PREFIX = "streamconf_"
# A series that starts at zero shows its first increase.
_REASONS = (
    *UNREADABLE_REASONS,
    BAD_CONTROL,
    *(each.reason for each in Status if each != Status.ACCEPTED),
)
_SERIES_REMEMBERED = 300_000
_COUNTERS = (
    *("expired_predictions", "expired_labels", "evicted_keys", "refused_keys"),
    *("corrected_labels", "unsampled_predictions", "unsampled_labels", "wrong_times"),
)
_TALLY_HELP = {
    "predictions_total": "Predictions answered.",
    "pooled_intervals_total": "Intervals borrowed from the pool of all keys.",
    "unbounded_intervals_total": "Intervals that lack a bound.",
    "labels_total": "Labels scored against their interval.",
    "misses_total": "Labels outside their interval, by the side on which they fell.",
    "interval_width_total": "Sum of the widths of bounded intervals, in the target's unit.",
    "interval_score_total": "Sum of the interval scores of bounded intervals with a label.",
    "scored_intervals_total": "Bounded intervals with a label.",
    "retracted_misses_total": "What corrections have taken back of misses_total.",
    "retracted_interval_score_total": "What corrections have taken back of interval_score_total.",
}
HELP = {
    **_TALLY_HELP,
    **{f"key_{name}": f"{text} For the busiest keys." for name, text in _TALLY_HELP.items()},
    "confidence_level": "The share of labels that intervals should cover.",
    "alert_firing": "Whether the alert is firing for the whole stream.",
    "keys_firing": "Keys for which the alert is firing.",
    "key_alert_firing": "1 while the alert is firing for this key. At most metrics_keys an alert.",
    "alerts_total": "Times that the alert has fired.",
    "model_member": "Whether the model is in the whole stream's confidence set.",
    "model_champion": "Whether the model is the one that is served.",
    "model_pvalue": "The latest p-value of the hypothesis that the model is best.",
    "model_mean_loss": "The model's mean loss over the window.",
    "champion_changes_total": "Times that the champion has been replaced.",
    "model_served_total": "Intervals served from the model.",
    "model_missing_total": "Predictions for which the model had no usable forecast.",
    "model_failures_total": "Times that a hosted model did not load, raised or gave no number.",
    "rejected_total": "Records rejected.",
    "expired_predictions_total": "Predictions that gave up waiting for a label.",
    "expired_labels_total": "Labels that gave up waiting for a prediction.",
    "corrected_labels_total": "Labels that replaced an earlier value.",
    "unsampled_predictions_total": "Predictions left out of the sample that waits at max_waiting.",
    "unsampled_labels_total": "Labels that came for those, and were not scored.",
    "wrong_times_total": "Predictions whose time the engine's clock found out of line.",
    "misdated_records_total": "Records that were merged by their place, as their time was wrong.",
    "evicted_keys_total": "Keys whose calibration was dropped at max_keys.",
    "refused_keys_total": "Predictions whose key found no room at max_keys.",
    "waiting_predictions": "Predictions waiting for a label.",
    "waiting_labels": "Labels waiting for a prediction.",
    "keys": "Keys with a calibration of their own.",
    "consumer_lag": "Offsets not yet committed.",
    "state_written_bytes_total": "State written since this worker took the partition.",
    "kafka_errors_total": "Failures after which the worker went on from its last commit.",
    "input_partitions": "Partitions that the whole group has to serve.",
    "stalled_seconds": "How long the worker has been unable to reach Kafka or to finish a step.",
    "partitions": "Partitions that this worker serves.",
}

Sample = tuple[str, dict[str, str], float]


def start_endpoints(worker: Worker, settings: ServiceSettings) -> str:
    """Returns the address of the metrics."""
    host, port, registry = settings.metrics_host, settings.metrics_port or 0, CollectorRegistry()
    for collector in (ProcessCollector(registry=None), worker.step_seconds):
        registry.register(collector)
    registry.register(_WorkerCollector(worker, settings))
    metrics = make_wsgi_app(registry)
    probes = {"/healthz": worker.is_healthy, "/readyz": worker.is_ready}

    def application(request: dict[str, Any], respond: Any) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return metrics(request, respond)  # type: ignore[no-any-return]
        status = "404 Not Found"
        if path in probes:
            status = "200 OK" if probes[path]() else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = make_server(host, port, application, Server, _QuietHandler)
    except OSError as error:
        raise SettingsError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{host}:{port}/metrics"


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes are too many to log."""


class _Retractions:
    """Corrections can lower a sum, and Prometheus would take a counter that falls for a reset.

    So each fall between two scrapes goes to a counter of its own, which queries subtract.
    """

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[int, float, float]] = {}  # labels, gross and retracted

    def samples(
        self, prefix: str, name: str, labels: dict[str, str], net: float, scored: int
    ) -> Iterator[Sample]:
        series = name, *labels.items()
        last_scored, gross, retracted = self._last.pop(series, (0, 0.0, 0.0))
        if scored < last_scored:  # the key was evicted, which is a true reset
            gross = retracted = 0.0
        gross, retracted = max(gross, net + retracted), max(retracted, gross - net)
        self._last[series] = scored, gross, retracted
        if len(self._last) > _SERIES_REMEMBERED:
            del self._last[next(iter(self._last))]
        yield prefix + name, labels, gross
        yield f"{prefix}retracted_{name}", labels, retracted


class _WorkerCollector(Collector):
    def __init__(self, worker: Worker, settings: ServiceSettings) -> None:
        self._worker, self._settings = worker, settings
        self._retractions = WeakKeyDictionary[Task, _Retractions]()

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self._samples():
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(PREFIX + name.removesuffix("_total"), HELP[name], kind)
            families[name].add_sample(PREFIX + name, {"name": self._settings.name} | labels, value)
        return families.values()

    def _samples(self) -> Iterator[Sample]:
        assignments = list(self._worker.assignments.values())
        serving = [(task, each.buffers) for each in assignments if (task := each.task)]
        yield "partitions", {}, len(serving)
        yield "kafka_errors_total", {}, self._worker.errors
        yield "input_partitions", {}, self._worker.input_partitions
        yield "stalled_seconds", {}, self._worker.seconds_stalled()
        for index, (task, buffers) in enumerate(serving):
            own, offsets = {"partition": str(task.partition)}, task.offsets
            most_keys = (self._settings.metrics_keys + index) // len(serving)
            retractions = self._retractions.setdefault(task, _Retractions())
            read = partial(_task_samples, most_keys, retractions)
            for name, labels, value in task.read_committed(read):
                yield name, own | labels, value
            for each in buffers:
                if each.end is not None:
                    lag = max(each.end - offsets[each.source], 0)
                    yield "consumer_lag", own | {"topic": each.source.topic}, lag


def _task_samples(most_keys: int, retractions: _Retractions, task: Task) -> Iterator[Sample]:
    monitor = task.shard.monitor
    counts = monitor.counts()
    for name in _COUNTERS:
        yield f"{name}_total", {}, getattr(counts, name)
    yield "waiting_predictions", {}, counts.waiting_predictions
    yield "waiting_labels", {}, counts.early_labels
    yield "keys", {}, counts.keys
    yield "state_written_bytes_total", {}, task.changelog.bytes_written
    for topic, _ in task.sources[:MERGED_BUFFERS]:
        yield "misdated_records_total", {"topic": topic}, task.progress.wrong_times.get(topic, 0)
    rejected = Counter(counts.rejected) + Counter(task.progress.unreadable)
    for reason in _REASONS:
        yield "rejected_total", {"reason": reason}, rejected[reason]
    for alert, status in monitor.alerts().items():
        named = {"alert": alert}
        if status.is_firing is not None:
            yield "alert_firing", named, status.is_firing
            yield "alerts_total", named | {"scope": "stream"}, status.times_fired
        yield "alerts_total", named | {"scope": "key"}, status.times_fired_for_keys
        yield "keys_firing", named, len(status.keys)
        for name in filter(None, status.keys[:most_keys]):
            yield "key_alert_firing", named | {"key": name}, 1
    yield from _model_samples(counts, task.shard)
    for tally in monitor.tallies():
        yield "confidence_level", {"level": str(tally.confidence_level)}, tally.confidence_level
        yield from _tally_samples("", {}, tally, retractions)
    for key, tallies in monitor.key_tallies(most_keys).items():
        for tally in tallies if key else ():  # Prometheus takes an empty label for none
            yield from _tally_samples("key_", {"key": str(key)}, tally, retractions)


def _model_samples(counts: Counts, shard: Shard) -> Iterator[Sample]:
    values: dict[str, Mapping[str, float]] = {
        "model_served_total": counts.served,
        "model_missing_total": counts.missing,
        "model_failures_total": shard.host.failures,
    }
    yield "champion_changes_total", {}, counts.champion_changes
    if found := shard.monitor.model_set():
        values |= {
            "model_member": {model: model in found.members for model in found.pvalues},
            "model_champion": {model: model == found.champion for model in found.pvalues},
            "model_pvalue": found.pvalues,
            "model_mean_loss": found.mean_losses,
        }
    for name, by_model in values.items():
        yield from ((name, {"model": model}, value) for model, value in by_model.items())


def _tally_samples(
    prefix: str, labels: dict[str, str], tally: Tally, retractions: _Retractions
) -> Iterator[Sample]:
    labels = labels | {"level": str(tally.confidence_level)}
    yield f"{prefix}predictions_total", labels, tally.predictions
    yield f"{prefix}pooled_intervals_total", labels, tally.pooled
    yield f"{prefix}unbounded_intervals_total", labels, tally.unbounded
    yield f"{prefix}labels_total", labels, tally.labels
    for side, misses in (("below", tally.missed_below), ("above", tally.missed_above)):
        by_side = labels | {"side": side}
        yield from retractions.samples(prefix, "misses_total", by_side, misses, tally.labels)
    yield f"{prefix}interval_width_total", labels, tally.width_sum
    yield from retractions.samples(
        prefix, "interval_score_total", labels, tally.score_sum, tally.labels
    )
    yield f"{prefix}scored_intervals_total", labels, tally.bounded_labels
