"""Which columns of a log hold what. Replay, `calibrate` and Spark all work from this.

A job copies the columns to fields with fixed names, so that users' names stay out of queries.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamconf import monitor
from streamconf.errors import SettingsError
from streamconf.settings import duration_millis

_PAIRS = {"quantiles": ("low", "high"), "served": ("served_lower", "served_upper")}


def as_flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class LogColumns:
    """Each is named as its keyword is. All but `delay` hold names of columns."""

    prediction: Sequence[str]
    actual: str
    id: str | None = None
    key: Sequence[str] = ()
    time: str | None = None
    label_time: str | None = None
    delay: str | None = None
    scale: str | None = None
    quantiles: Sequence[str] = ()
    served: Sequence[str] = ()

    def require_valid(
        self, settings: monitor.MonitorSettings, spell: Callable[[str], str] = str
    ) -> None:
        """`spell` gives a keyword as the user wrote it, such as `as_flag`."""
        if not 1 <= len(self.prediction) <= monitor.MAX_MODELS:
            raise SettingsError(f"{spell('prediction')} takes 1 to {monitor.MAX_MODELS} columns")
        for name in self.prediction:
            monitor.require_model_name(name)
            if self.prediction.count(name) > 1:
                raise SettingsError(f"{spell('prediction')} {name!r} is given twice")
        for keyword, names in (("complexity", settings.complexity), ("pin", [settings.pin])):
            for named in names:
                if named is not None and named not in self.prediction:
                    raise SettingsError(
                        f"{spell(keyword)} names {named!r}, which is no {spell('prediction')}: "
                        + ", ".join(map(repr, self.prediction))
                    )
        for keyword in _PAIRS:
            if len(getattr(self, keyword)) not in (0, 2):
                raise SettingsError(f"{spell(keyword)} takes two columns: the low and the high")
        if self.label_time and self.delay:
            raise SettingsError(f"give {spell('label_time')} or {spell('delay')}, not both")
        for keyword in ("label_time", "delay"):
            if getattr(self, keyword) and not self.time:
                raise SettingsError(f"{spell(keyword)} needs {spell('time')}")
        if self.delay and duration_millis(spell("delay"), self.delay) > settings.max_wait_millis:
            raise SettingsError(
                f"{spell('delay')} {self.delay} is longer than {spell('max_wait')} "
                f"{settings.max_wait}, so every prediction would expire before its label"
            )

    @property
    def delay_millis(self) -> int:
        return duration_millis("delay", self.delay) if self.delay else 0

    @property
    def key_fields(self) -> dict[str, str]:
        return {f"key_{index}": column for index, column in enumerate(self.key)}

    @property
    def model_fields(self) -> dict[str, str]:
        return {f"prediction_{index}": column for index, column in enumerate(self.prediction)}

    @property
    def number_fields(self) -> dict[str, str]:
        """The column for each number that is known when the prediction is made."""
        fields = self.model_fields | ({"scale": self.scale} if self.scale else {})
        for keyword, pair in _PAIRS.items():
            fields |= zip(pair, getattr(self, keyword), strict=False)
        return fields

    def events(
        self, fields: Mapping[str, Any], keys: Sequence[Sequence[Any]] = ()
    ) -> "monitor.Events":
        """From an array for each field. `keys` has the values of each key's columns."""
        plain = ("id", "row", "is_label", "time", "key_codes", "actual", "scale")
        arguments = {name: fields[name] for name in plain if name in fields}
        for keyword, (low, high) in _PAIRS.items():
            if low in fields:
                arguments[keyword] = fields[low], fields[high]
        return monitor.Events.from_columns(
            key=list(map(key_of, keys)) or None,
            predictions={model: fields[name] for name, model in self.model_fields.items()},
            **arguments,
        )


def key_of(values: Sequence[Any]) -> monitor.Key:
    """With one key column, a blank is no key. With several, it is a blank field."""
    return values[0] if len(values) == 1 else tuple(values) or None
