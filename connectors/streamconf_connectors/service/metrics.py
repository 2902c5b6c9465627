"""Prometheus metrics, read from the tasks when they are scraped."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.registry import Collector

from streamconf.monitor.batch import Status
from streamconf.monitor.statistics import Tally
from streamconf_connectors.service.decode import UNREADABLE_REASONS
from streamconf_connectors.service.engine import BAD_CONTROL
from streamconf_connectors.service.inbox import Feed
from streamconf_connectors.service.readings import Reading
from streamconf_connectors.service.settings import ServiceSettings
from streamconf_connectors.service.worker import Worker

PREFIX = "streamconf_"
# A series that starts at zero shows its first increase.
_REASONS = (
    *UNREADABLE_REASONS,
    BAD_CONTROL,
    *(each.reason for each in Status if each != Status.ACCEPTED),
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
    "model_failures_total": "Predictions on which a hosted model raised or gave no finite number.",
    "rejected_total": "Records rejected.",
    "expired_predictions_total": "Predictions that gave up waiting for a label.",
    "expired_labels_total": "Labels that gave up waiting for a prediction.",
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


class WorkerCollector(Collector):
    def __init__(self, worker: Worker, settings: ServiceSettings) -> None:
        self._worker, self._settings = worker, settings

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self._samples():
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(PREFIX + name.removesuffix("_total"), HELP[name], kind)
            families[name].add_sample(PREFIX + name, {"name": self._settings.name} | labels, value)
        return families.values()

    def _samples(self) -> Iterator[Sample]:
        seats = list(self._worker.seats.values())
        serving = [(task, seat.feeds) for seat in seats if (task := seat.task)]
        yield "partitions", {}, len(serving)
        yield "kafka_errors_total", {}, self._worker.errors
        yield "input_partitions", {}, self._worker.input_partitions
        yield "stalled_seconds", {}, self._worker.seconds_stalled()
        for index, (task, feeds) in enumerate(serving):
            if reading := task.reading((self._settings.metrics_keys + index) // len(serving)):
                for name, labels, value in _task_samples(reading, feeds):
                    yield name, {"partition": str(task.partition)} | labels, value


def _task_samples(reading: Reading, feeds: list[Feed]) -> Iterator[Sample]:
    counts = reading.counts
    for name in ("expired_predictions", "expired_labels", "evicted_keys", "refused_keys"):
        yield f"{name}_total", {}, getattr(counts, name)
    yield "waiting_predictions", {}, counts.waiting_predictions
    yield "waiting_labels", {}, counts.early_labels
    yield "keys", {}, counts.keys
    yield "state_written_bytes_total", {}, reading.state_bytes_written
    for reason in _REASONS:
        yield "rejected_total", {"reason": reason}, reading.rejected[reason]
    for feed in feeds:
        if feed.end is not None:
            lag = max(feed.end - reading.offsets[feed.source.topic], 0)
            yield "consumer_lag", {"topic": feed.source.topic}, lag
    for alert, status in reading.alerts.items():
        named = {"alert": alert}
        if status.is_firing is not None:
            yield "alert_firing", named, status.is_firing
            yield "alerts_total", named | {"scope": "stream"}, status.times_fired
        yield "alerts_total", named | {"scope": "key"}, status.times_fired_for_keys
        yield "keys_firing", named, len(status.keys)
        for name in filter(None, status.keys[: reading.most_keys]):
            yield "key_alert_firing", named | {"key": name}, 1
    yield from _model_samples(reading)
    for tally in reading.tallies:
        yield "confidence_level", {"level": str(tally.confidence_level)}, tally.confidence_level
        yield from _tally_samples("", {}, tally)
    for key, tallies in reading.key_tallies.items():
        for tally in tallies if key else ():  # Prometheus takes an empty label for none
            yield from _tally_samples("key_", {"key": str(key)}, tally)


def _model_samples(reading: Reading) -> Iterator[Sample]:
    counts = reading.counts
    values: dict[str, Mapping[str, float]] = {
        "model_served_total": counts.served,
        "model_missing_total": counts.missing,
        "model_failures_total": reading.model_failures,
    }
    yield "champion_changes_total", {}, counts.champion_changes
    if found := reading.model_set:
        values |= {
            "model_member": {model: model in found.members for model in found.pvalues},
            "model_champion": {model: model == found.champion for model in found.pvalues},
            "model_pvalue": found.pvalues,
            "model_mean_loss": found.mean_losses,
        }
    for name, by_model in values.items():
        yield from ((name, {"model": model}, value) for model, value in by_model.items())


def _tally_samples(prefix: str, labels: dict[str, str], tally: Tally) -> Iterator[Sample]:
    labels = labels | {"level": str(tally.confidence_level)}
    yield f"{prefix}predictions_total", labels, tally.predictions
    yield f"{prefix}pooled_intervals_total", labels, tally.pooled
    yield f"{prefix}unbounded_intervals_total", labels, tally.unbounded
    yield f"{prefix}labels_total", labels, tally.labels
    yield f"{prefix}misses_total", labels | {"side": "below"}, tally.missed_below
    yield f"{prefix}misses_total", labels | {"side": "above"}, tally.missed_above
    yield f"{prefix}interval_width_total", labels, tally.width_sum
    yield f"{prefix}interval_score_total", labels, tally.score_sum
    yield f"{prefix}scored_intervals_total", labels, tally.bounded_labels
