"""What `backtest` returns."""

import io
import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import narwhals as nw
import numpy as np

from streamconf.monitor import Alert, Basis, ModelSet, Tally
from streamconf.times import epoch_millis
from streamconf_connectors.backtest.frames import Frame, with_keywords
from streamconf_connectors.files.database import Database, identifier
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.replay.outputs import ALERTS, MODEL_SETS, Layout
from streamconf_connectors.replay.run import Replayed, write_results
from streamconf_connectors.replay.summary import by_horizon
from streamconf_connectors.replay.terminal import print_summary
from streamconf_connectors.report.page import render_page

_TEXTS = {"alert", "state", "key", "side", "champion", "previous_champion"}
_TEXTS |= {"rejected", "reason", "detail", "original"}


class BacktestResult:
    """Its tables are frames of the input's kind. A `row` counts from 1, as in a replay's files."""

    intervals: Any
    """The input with `lower`, `upper`, `basis` and `model`, which a rejected row lacks."""
    tallies: tuple[Tally, ...]
    """Coverage, width and interval score of the whole, at each level."""

    def __init__(
        self,
        frame: Frame,
        added: Mapping[str, str],
        replayed: Replayed,
        database: Database,
        scratch: Path,
        resources: ExitStack,
    ) -> None:
        """It takes over `resources`, since `save` and the other tables need the database."""
        self._backend, self._database, self._scratch = frame.implementation, database, scratch
        self._replayed, self.tallies = replayed, replayed.summary.tallies
        self.intervals = self._with_bounds(frame, added).to_native()
        weakref.finalize(self, resources.pop_all().close)

    @cached_property
    def alerts(self) -> Any:
        """A row each time that an alert fired or resolved."""
        return self._notices(ALERTS, Alert)

    @cached_property
    def model_sets(self) -> Any:
        """A row for the first test, and for each change of the set or the champion."""
        return self._notices(MODEL_SETS, ModelSet)

    @cached_property
    def rejected(self) -> Any:
        """The rows, and the labels, that could not be used, each with its reason."""
        return self._query("SELECT row, rejected, reason, detail, original FROM rejections")

    @cached_property
    def horizons(self) -> Any:
        """Coverage and mean width at each horizon, for the first level. Empty with no target."""
        summary = self._replayed.summary
        if not summary.log.target_time:
            return self._frame(["horizon", "predictions", "labels", "coverage", "mean_width"], [])
        return self._query(f"""
            SELECT horizon, predictions, labels, covered / nullif(labels, 0) AS coverage,
                widths / bounded AS mean_width
            FROM ({by_horizon(summary.settings.side)}) ORDER BY length, horizon
        """)

    def save(
        self, folder: str | os.PathLike[str], *, parquet: bool = False, verbatim: bool = False
    ) -> None:
        """Write what `streamconf replay` would: the intervals, the records and the report."""
        layout = Layout(parquet=parquet, verbatim=verbatim)
        with staged_outputs(Path(folder), layout.files) as staged:
            for name in (ALERTS, MODEL_SETS):
                shutil.copyfile(self._scratch / name, staged / name)
            write_results(self._database, self._replayed, layout, staged, "a data frame")

    def __repr__(self) -> str:
        text = io.StringIO()
        print_summary(
            self._summary, [], file=text, width=100, force_jupyter=False, color_system=None
        )
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        return render_page("notebook.html", summary=self._summary)

    @property
    def _summary(self) -> Any:
        summary = self._replayed.summary
        rejections = [
            each._replace(detail=with_keywords(each.detail)) for each in summary.rejections
        ]
        return replace(
            summary, notes=list(map(with_keywords, summary.notes)), rejections=rejections
        )

    def _with_bounds(self, frame: Frame, added: Mapping[str, str]) -> Frame:
        selected = ", ".join(map(identifier, added.values()))
        found = self._database.execute(f"SELECT row, {selected} FROM intervals").fetchnumpy()
        places, columns = found["row"] - 1, []
        texts = {"basis": Basis.names(), "model": self._replayed.summary.log.prediction}
        for name, field in added.items():
            values = np.full(len(frame), len(texts[field]) if field in texts else np.nan)
            values[places] = found[field]
            if field in texts:
                column = nw.new_series(name, [*texts[field], None], backend=self._backend)[values]
            else:
                column = nw.new_series(name, values, backend=self._backend)
            is_gappy = len(places) < len(frame) and field not in texts
            columns.append(column.fill_nan(None) if is_gappy else column)
        return frame.with_columns(columns)

    def _notices(self, file: str, kind: type[Alert | ModelSet]) -> Any:
        names = [name for name in kind.__struct_fields__ if name != "partition"]
        rows = []
        for line in (self._scratch / file).read_bytes().splitlines():
            fields = msgspec.json.decode(line)
            row = fields.pop("row")
            for name in {"pvalues", "mean_losses"} & fields.keys():  # alike in every row
                known = fields[name]
                models = self._replayed.summary.log.prediction
                fields[name] = {m: np.nan if known.get(m) is None else known[m] for m in models}
            notice = msgspec.convert(fields, kind)
            rows.append([row, *(self._cell(getattr(notice, name)) for name in names)])
        return self._frame(["row", *names], rows)

    def _cell(self, value: Any) -> Any:
        if isinstance(value, datetime) and self._replayed.sources.counts_steps:
            return epoch_millis(value)
        return list(value) if isinstance(value, tuple) else value

    def _query(self, query: str) -> Any:
        found = self._database.execute(query)
        return self._frame([name for name, *_ in found.description], found.fetchall())

    def _frame(self, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Any:
        columns = {}
        for index, name in enumerate(names):
            values = [row[index] for row in rows]
            is_untyped = name in _TEXTS and not any(values)
            dtype = nw.String if is_untyped else None
            columns[name] = nw.new_series(name, values, dtype, backend=self._backend)
        return nw.from_dict(columns, backend=self._backend).to_native()
