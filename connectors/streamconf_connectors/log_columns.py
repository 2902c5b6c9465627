"""Which columns of a log hold what. Every job over a log works from this.

A job copies the columns to fields with fixed names, so that users' names stay out of queries.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from streamconf import monitor
from streamconf.errors import SettingsError
from streamconf.settings import duration_millis

_PAIRS = {"quantiles": ("low", "high"), "served": ("served_lower", "served_upper")}


def column_names(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    given: Any = () if columns is None else columns
    names = (given,) if isinstance(given, str | int) else tuple(given)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise SettingsError(f"columns are named by text, not by {odd[0]!r:.60}")
    return names


def as_flag(keyword: str) -> str:
    return "--feature" if keyword == "features" else "--" + keyword.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class LogColumns:
    """Each is named as its keyword is. All but `delay` and `has_actuals` hold names of columns.

    With `has_actuals`, the columns `actual` and `label_time` are in a second table. It also has
    the `key` and `target_time` columns, or without a target time the `id`, under the same names.
    A label is known at its `label_time`, or else `delay` after the target time, or without one
    `delay` after its prediction. It is never known before its target time.
    """

    prediction: Sequence[str]
    actual: str
    id: str | None = None
    key: Sequence[str] = ()
    time: str | None = None
    target_time: str | None = None
    label_time: str | None = None
    delay: str | None = None
    scale: str | None = None
    quantiles: Sequence[str] = ()
    served: Sequence[str] = ()
    features: Sequence[str] = ()
    has_actuals: bool = False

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
        self.require_usable_features(spell)
        for keyword in _PAIRS:
            if len(getattr(self, keyword)) not in (0, 2):
                raise SettingsError(f"{spell(keyword)} takes two columns: the low and the high")
        if self.label_time and self.delay:
            raise SettingsError(f"give {spell('label_time')} or {spell('delay')}, not both")
        for keyword in ("target_time", "label_time", "delay"):
            if getattr(self, keyword) and not self.time:
                raise SettingsError(f"{spell(keyword)} needs {spell('time')}")
        if self.has_actuals and not (self.target_time or self.id):
            raise SettingsError(
                f"a table of actuals needs {spell('target_time')} or {spell('id')}, "
                "to say which predictions each actual is for"
            )
        if self._delay_millis(spell("delay")) > settings.max_wait_millis:
            raise SettingsError(
                f"{spell('delay')} {self.delay} is longer than {spell('max_wait')} "
                f"{settings.max_wait}, so every prediction would expire before its label"
            )

    def require_usable_features(
        self, spell: Callable[[str], str], find: Callable[[str], object] = str
    ) -> None:
        """`find` gives the column that a name stands for, if several spellings can."""
        if len(self.features) > monitor.MAX_FEATURES:
            raise SettingsError(f"{spell('features')} takes at most {monitor.MAX_FEATURES} columns")
        columns = list(map(find, self.features))
        # A label time that is the prediction's own time or target is known from the start.
        known = [find(name) for name in (self.time, self.target_time) if name]
        for name, column in zip(self.features, columns, strict=True):
            if columns.count(column) > 1:
                raise SettingsError(f"{spell('features')} {name!r} is given twice")
            for keyword in ("actual", "label_time"):
                label = getattr(self, keyword)
                if label and column == find(label) and column not in known:
                    raise SettingsError(
                        f"{spell('features')} {name!r} is the {spell(keyword)} column, which is "
                        "not known when the prediction is made: intervals that learned from it "
                        "would look narrower than they can be"
                    )

    def require_label_arrival(self, spell: Callable[[str], str] = str) -> None:
        """Labels that are taken as known too soon make intervals look narrower than they can be."""
        if self.time and not (self.delay or self.label_time or self.target_time):
            raise SettingsError(
                f"{spell('time')} does not say when the actuals became known. Give "
                f"{spell('target_time')} (the moment that each prediction is about), "
                f"{spell('label_time')}, or {spell('delay')}, such as 24h, or 0 for at once"
            )

    @property
    def delay_millis(self) -> int:
        return self._delay_millis("delay")

    def _delay_millis(self, spelling: str) -> int:
        return 0 if self.delay in (None, "", "0") else duration_millis(spelling, str(self.delay))

    @property
    def join_fields(self) -> dict[str, str]:
        """The columns by which an actual finds its predictions."""
        if self.target_time:
            return self.key_fields | {"target_time": self.target_time}
        return {"id": self.id} if self.id else {}

    @property
    def key_fields(self) -> dict[str, str]:
        return {f"key_{index}": column for index, column in enumerate(self.key)}

    @property
    def model_fields(self) -> dict[str, str]:
        return {f"prediction_{index}": column for index, column in enumerate(self.prediction)}

    @property
    def feature_fields(self) -> dict[str, str]:
        return {f"feature_{index}": column for index, column in enumerate(self.features)}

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
        plain = ("id", "row", "is_label", "time", "target_time", "key_codes", "actual", "scale")
        arguments = {name: fields[name] for name in plain if name in fields}
        for keyword, (low, high) in _PAIRS.items():
            if low in fields:
                arguments[keyword] = fields[low], fields[high]
        features = {column: name for name, column in self.feature_fields.items() if name in fields}
        return monitor.Events.from_columns(
            features={column: _feature(fields[name]) for column, name in features.items()},
            key=list(map(key_of, keys)) or None,
            predictions={model: fields[name] for name, model in self.model_fields.items()},
            **arguments,
        )


def _feature(column: Any) -> Any:
    """The engine is slow to read text, so it gets each category once."""
    if column.dtype != object:
        return column
    codes = defaultdict[Any, int](count().__next__)
    coded = list(map(codes.__getitem__, column))
    return monitor.Categories(list(codes), coded)


def is_basis(field: str) -> bool:
    """Whether this field of the intervals is the basis, of the first level or of a named one."""
    return field.partition("_")[0] == "basis"


def key_of(values: Sequence[Any]) -> monitor.Key:
    """With one key column, a blank is no key. With several, it is a blank field."""
    return values[0] if len(values) == 1 else tuple(values) or None
