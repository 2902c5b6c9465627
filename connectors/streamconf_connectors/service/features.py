"""The features of records that intervals learn from."""

import logging
import time
from collections.abc import Sequence

from streamconf.monitor import MonitorSettings, Prediction

log = logging.getLogger(__name__)
LONG_ABSENCE = 10_000  # predictions in a row
_SECONDS_BETWEEN_WARNINGS = 600.0
_NAMES_SHOWN = 30


def keep_features(predictions: Sequence[Prediction], names: Sequence[str] | None) -> None:
    """Drop the others, which would only swell the journal. None keeps all."""
    for prediction in predictions if names is not None else ():
        if (given := prediction.features) is not None:
            kept = {name: given[name] for name in names or () if name in given}
            prediction.features = kept or None


class FeatureWatch:
    """A missing value is no fault of a record, so only this shows a wrong name or a lost field."""

    def __init__(self, settings: MonitorSettings) -> None:
        self._absences = dict.fromkeys(settings.features or (), 0)
        self._seen: set[str] = set()
        self._due: dict[str, float] = {}
        if settings.features and settings.method != "adaptive":
            log.warning(f"the method {settings.method} does not learn from features")

    def check(self, predictions: Sequence[Prediction]) -> None:
        for name in self._absences if predictions else ():
            if any(_has_value(each, name) for each in predictions):
                self._seen.add(name)
                self._absences[name] = 0
                continue
            self._absences[name] += len(predictions)
            is_lost = name not in self._seen or self._absences[name] >= LONG_ABSENCE
            if is_lost and (now := time.monotonic()) >= self._due.get(name, now):
                self._due[name] = now + _SECONDS_BETWEEN_WARNINGS
                found = ", ".join(list(predictions[-1].features or ())[:_NAMES_SHOWN])[:1_000]
                log.warning(
                    "predictions have no number, text or boolean for a feature: check its name, "
                    "and features_field",
                    extra={"feature": name, "predictions": self._absences[name], "found": found},
                )


def _has_value(prediction: Prediction, name: str) -> bool:
    value = (prediction.features or {}).get(name)
    return isinstance(value, str | int | float) and value != ""
