"""What `backtest` returns."""

import io
import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields as fields_of
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import narwhals as nw
import numpy as np

from streamconf.monitor import Alert, Basis, ModelSet, Tally
from streamconf_connectors.backtest.frames import Frame, with_keywords
from streamconf_connectors.files.database import (
    Database,
    file_literal,
    identifier,
    literal,
    open_database,
)
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.files.table import Table
from streamconf_connectors.log_columns import LogColumns, is_basis
from streamconf_connectors.replay.outputs import ALERTS, MODEL_SETS, Layout, read_notice
from streamconf_connectors.replay.rows import Sources
from streamconf_connectors.replay.run import Replayed, write_results
from streamconf_connectors.replay.summary import by_horizon
from streamconf_connectors.replay.terminal import print_summary
from streamconf_connectors.report.page import render_page

_LASTING_TABLES = ("intervals", "rejections", "episodes", "model_sets")  # all that `save` reads
_TEXTS = {"alert", "state", "key", "side", "champion", "previous_champion"}
_TEXTS |= {"rejected", "reason", "detail", "original"}
_RESOURCES = ("_database", "_scratch", "_replayed")


def open_scratch(resources: ExitStack) -> tuple[Path, Database]:
    scratch = Path(resources.enter_context(TemporaryDirectory(prefix="streamconf-")))
    return scratch, resources.enter_context(open_database(scratch))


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

    def __getstate__(self) -> dict[str, Any]:
        """The database goes along as files, so that a copy can do all that this can."""
        files = {name: (self._scratch / name).read_bytes() for name in (ALERTS, MODEL_SETS)}
        for table in _LASTING_TABLES:
            path = self._scratch / table
            self._database.execute(f"COPY {table} TO {literal(str(path))} (FORMAT parquet)")
            files[table] = path.read_bytes()
            path.unlink()
        summary = self._replayed.summary
        log = LogColumns(**{f.name: getattr(summary.log, f.name) for f in fields_of(LogColumns)})
        state = {name: each for name, each in vars(self).items() if name not in _RESOURCES}
        return state | {"files": files, "summary": replace(summary, log=log)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        files, summary = state.pop("files"), state.pop("summary")
        vars(self).update(state)
        with ExitStack() as resources:
            self._scratch, self._database = open_scratch(resources)
            for name in (ALERTS, MODEL_SETS, *_LASTING_TABLES):
                (self._scratch / name).write_bytes(files[name])
            for table in _LASTING_TABLES:
                path = self._scratch / table
                scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
                self._database.execute(f"CREATE TABLE {table} AS FROM {scan}")
                path.unlink()
            sources = Sources(Table(self._database, {}), None, summary.counts_steps)
            self._replayed = Replayed(sources, summary)
            weakref.finalize(self, resources.pop_all().close)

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
        texts: dict[str, Sequence[str]] = {"model": self._replayed.summary.log.prediction}
        texts |= dict.fromkeys(filter(is_basis, added.values()), Basis.names())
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
            notice = read_notice(fields, kind)
            rows.append([row, *(_cell(getattr(notice, name)) for name in names)])
        return self._frame(["row", *names], rows)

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


def _cell(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
