"""A log in pandas, polars or Arrow data frames."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import narwhals as nw

from streamconf.errors import InputError
from streamconf.monitor import MonitorSettings
from streamconf_connectors.files.database import Database, first_line
from streamconf_connectors.files.table import Column, Table
from streamconf_connectors.log_columns import as_flag
from streamconf_connectors.replay.log_file import Log

Frame: TypeAlias = nw.DataFrame[Any]

_KEYWORDS = (*(each.name for each in fields(Log)), *MonitorSettings.__struct_fields__, "prefix")
_FLAGS = {as_flag(keyword): keyword for keyword in _KEYWORDS}


def with_keywords(message: str) -> str:
    """A replay's message, with its flags spelled as the keywords of `backtest`."""
    return re.sub(r"(?<![\w'-])--[a-z-]+", lambda flag: _FLAGS.get(flag[0], flag[0]), message)


def as_frame(native: Any, title: str) -> Frame:
    try:
        frame: Frame = nw.from_native(native, eager_only=True)
    except TypeError:
        raise InputError(
            f"{title} must be a pandas or polars DataFrame or an Arrow table, not "
            f"{type(native).__name__}. Collect a lazy frame first"
        ) from None
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"{title}: {error}") from None
    if not len(frame):
        raise InputError(f"the table of {title} has no rows")
    return frame


def column_of(frame: Frame, name: str) -> nw.Series[Any]:
    """In pandas it may be a level of the index, and a period stands for its start."""
    index = nw.maybe_get_index(frame)
    levels = [] if index is None else [each for each in index.names if each is not None]
    if name not in (*frame.columns, *levels):
        names = ", ".join(f"{each!r:.80}" for each in [*frame.columns, *levels][:60])
        raise InputError(f"no column is named {name!r}. The table has: {names}")
    if index is None:
        column = frame[name]
        return (
            column.cast(nw.Float64) if column.dtype == nw.Unknown and _is_blank(column) else column
        )
    native = frame.to_native()[name] if name in frame.columns else index.get_level_values(name)
    pandas, values = nw.get_native_namespace(frame), native.array
    if isinstance(values.dtype, pandas.PeriodDtype):
        values = values.to_timestamp()
    plain: nw.Series[Any] = nw.from_native(pandas.Series(values, copy=False), series_only=True)
    return plain


@dataclass(frozen=True, kw_only=True)
class LogFrames(Log):
    forecasts: Frame
    actuals: Frame | None

    def load(
        self, database: Database, wanted: Sequence[str], scratch: Path, is_actuals: bool
    ) -> Table:
        frame = self.actuals if is_actuals and self.actuals is not None else self.forecasts
        names = {name: f"c{index}" for index, name in enumerate(dict.fromkeys(wanted))}
        cells = {sql: column_of(frame, name) for name, sql in names.items()}
        native = nw.from_dict(cells, backend=frame.implementation).to_native()
        try:
            # As a stream, polars needs no pyarrow.
            database.register(
                "frame", _Stream(native) if frame.implementation.is_polars() else native
            )
            described = database.execute("DESCRIBE frame").fetchall()
            selected = ", ".join(f"{_plain(sql, kind)} AS {sql}" for sql, kind, *_ in described)
            database.execute(f"CREATE TABLE source AS SELECT {selected} FROM frame")
        except duckdb.Error as error:
            raise InputError(f"cannot read the table: {first_line(error)}") from None
        database.unregister("frame")
        database.execute("CREATE TABLE malformed (line BIGINT, detail VARCHAR, original VARCHAR)")
        types = {sql: kind for sql, kind, *_ in database.execute("DESCRIBE source").fetchall()}
        columns = {name: Column(name, sql, types[sql]) for name, sql in names.items()}
        categories = (nw.String, nw.Categorical, nw.Enum)
        strings = frozenset(sql for sql, column in cells.items() if column.dtype in categories)
        return Table(database, columns, strings=strings)


@dataclass(frozen=True)
class _Stream:
    frame: Any

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


def _is_blank(column: nw.Series[Any]) -> bool:
    return column.null_count() == len(column)


def _plain(sql: str, kind: str) -> str:
    """In a frame, NaN is how a missing number is written."""
    if kind in ("FLOAT", "DOUBLE"):
        return f"if(isnan({sql}), NULL, {sql})"
    if kind.startswith("TIMESTAMP"):
        return f"CAST({sql} AS TIMESTAMP)"
    return f"CAST({sql} AS VARCHAR)" if kind.startswith("ENUM") else sql
