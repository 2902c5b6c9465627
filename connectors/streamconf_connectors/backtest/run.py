"""`backtest`, which takes data frames through the steps of a replay."""

import time as clock
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from numbers import Integral
from typing import Any

from streamconf.errors import InputError, SettingsError
from streamconf_connectors.backtest.frames import (
    Frame,
    LogFrames,
    as_frame,
    column_of,
    with_keywords,
)
from streamconf_connectors.backtest.result import BacktestResult, open_scratch
from streamconf_connectors.log_columns import column_names
from streamconf_connectors.progress import progress_bar
from streamconf_connectors.replay.outputs import added_columns
from streamconf_connectors.replay.rows import MOST_STEPS
from streamconf_connectors.replay.run import Progress, checked_settings, replay_log

_QUIET_SECONDS = 2.0


def backtest(
    forecasts: Any,
    actuals: Any = None,
    *,
    prediction: str | Sequence[str],
    actual: str,
    key: str | Sequence[str] | None = None,
    time: str | None = None,
    target_time: str | None = None,
    id: str | None = None,
    label_time: str | None = None,
    delay: str | timedelta | int | None = None,
    scale: str | None = None,
    quantiles: tuple[str, str] | None = None,
    served: tuple[str, str] | None = None,
    features: str | Sequence[str] | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    prefix: str = "",
    **settings: Any,
) -> BacktestResult:
    """The interval that each forecast would have had, from the actuals known when it was made.

    The keywords are the options of `streamconf replay` and the fields of `MonitorSettings`.

    Args:
        forecasts: A pandas or polars DataFrame or an Arrow table, with a row for each forecast.
        actuals: A second table, if the actuals are not in `forecasts`. It has `actual`, and `key`
            and `target_time` (or else `id`) under the same names.
        prediction: A column for each model. The first is the first champion.
        time: When the forecast was made.
        target_time: The moment that it is about. The actual is known then, unless `delay` or
            `label_time` says later.
        delay: Such as "24h"; or a number of steps, if times are whole numbers.
        features: Columns of numbers or categories that the error may depend on, and that are
            known when the forecast is made.
        prefix: Put before the names of the added columns.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"made": [1, 2, 3], "due": [2, 3, 4], "forecast": [10, 10, 20],
    ...                       "sold": [12, 9, None]})
    >>> result = backtest(table, prediction="forecast", actual="sold", time="made",
    ...                   target_time="due", method="split", confidence_level=0.5)
    >>> result.intervals["upper"].tolist()
    [inf, 12.0, 22.0]
    """
    frame = as_frame(forecasts, "forecasts")
    counts_steps = time is not None and not time_format and _counts_steps(frame, time)
    log = LogFrames(
        forecasts=frame,
        actuals=None if actuals is None else as_frame(actuals, "actuals"),
        has_actuals=actuals is not None,
        prediction=column_names(prediction),
        actual=actual,
        key=column_names(key),
        time=time,
        target_time=target_time,
        id=id,
        label_time=label_time,
        delay=_duration(delay, counts_steps),
        scale=scale,
        quantiles=column_names(quantiles),
        served=column_names(served),
        features=column_names(features),
        time_format="ms" if counts_steps else time_format,
        decimal=decimal,
    )
    try:
        added = added_columns(checked_settings(log, settings).levels, prefix, frame.columns)
        with ExitStack() as resources, _late_progress() as progress:
            scratch, database = open_scratch(resources)
            replayed = replay_log(database, log, settings, scratch, progress)
            return BacktestResult(frame, added, replayed, database, scratch, resources)
    except (InputError, SettingsError) as error:
        raise type(error)(with_keywords(str(error))) from None


def _counts_steps(frame: Frame, time: str) -> bool:
    column = column_of(frame, time)
    if not column.dtype.is_numeric():
        return False
    times = column.drop_nulls().to_numpy()
    return bool((abs(times) < MOST_STEPS).all() and (times % 1 == 0).all())


def _duration(delay: str | timedelta | int | None, counts_steps: bool) -> str | None:
    """A step is held as a millisecond."""
    if delay is None or delay in (0, "0"):
        return None if delay is None else "0"
    if counts_steps != isinstance(delay, Integral):
        wanted = "a number of steps, as the times are" if counts_steps else "such as '24h'"
        raise SettingsError(f"delay must be {wanted}, not {delay!r}")
    if isinstance(delay, timedelta):
        return f"{delay // timedelta(milliseconds=1)}ms"
    return f"{delay}ms" if counts_steps else str(delay)


@contextmanager
def _late_progress() -> Iterator[Progress]:
    """A bar that appears only once the run has proved long."""
    start = clock.monotonic()
    bars: list[Progress] = []
    with ExitStack() as stack:

        def report(step: str, done: float) -> None:
            if not bars and clock.monotonic() - start > _QUIET_SECONDS:
                bars.append(stack.enter_context(progress_bar()))
            for bar in bars:
                bar(step, done)

        yield report
