"""All of a task's state that records change: its `Monitor`, and the models that it hosts."""

import logging
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple, Self

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.arrays import Records
from streamconf.errors import InputError, StreamconfError
from streamconf.monitor import (
    Input,
    Label,
    Monitor,
    MonitorSettings,
    Output,
    Prediction,
    Rejection,
    Results,
    Served,
)
from streamconf_connectors.hosting import Host
from streamconf_connectors.service.control import Control, Piece, Publication

log = logging.getLogger(__name__)
BAD_CONTROL = "bad_control"
MAX_PUBLISHED = 5
_IDENTITIES_KEPT = 10_000


class Inputs(msgspec.Struct):
    """The records of one commit by kind, and for each event in turn the number of its kind."""

    order: bytes
    predictions: list[Prediction]
    labels: list[Label]
    control: list[Control] = []

    def in_order(self) -> list[Input]:
        kinds: list[Iterator[Any]] = [iter(self.predictions), iter(self.labels)]
        return [next(kinds[kind]) for kind in self.order]


class Issued(NamedTuple):
    """The intervals of one commit: their events' numbers, models, bounds and bases, as arrays."""

    models: list[str]
    arrays: dict[str, Records]

    @classmethod
    def of(cls, runs: list[Results]) -> Self:
        models: list[str] = []
        start, columns = 0, []
        for results in runs:
            codes = results.intervals(as_codes=True)["model"].astype(np.uint32) + len(models)
            columns.append((np.uint32(results.answered + start), codes, *results.served[1:]))
            models += results.events.models
            start += len(results.events)
        joined = map(np.concatenate, zip(*columns, strict=True))
        return cls(models, dict(zip(("row", "model", *Served._fields[1:]), joined, strict=False)))

    def between(self, start: int, stop: int) -> tuple[Records, Served]:
        """For the events from `start` to `stop`, numbered from 0."""
        span = slice(*np.searchsorted(self.arrays["row"], [start, stop]))
        rows, codes, *bounds = (array[span] for array in self.arrays.values())
        return rows.astype(int) - start, Served([self.models[n] for n in codes.tolist()], *bounds)


class _ModelOrigins(msgspec.Struct):
    configured: list[str] = []
    published: list[str] = []  # oldest first
    identities: list[str] = []
    pieces: list[bytes] = []  # of a publication that is still arriving


class Shard:
    def __init__(self, monitor: Monitor, host: Host, origins: _ModelOrigins) -> None:
        self.monitor, self.host, self._origins = monitor, host, origins

    @classmethod
    def new(cls, settings: MonitorSettings) -> Self:
        return cls(Monitor.from_settings(settings), Host(settings.max_waiting), _ModelOrigins())

    @classmethod
    def restore(cls, stream: IO[bytes]) -> Self:
        origins, _ = snapshots.read("Ledger", stream, _ModelOrigins)
        monitor = Monitor.restore(stream)
        return cls(monitor, Host.restore(stream, monitor.settings.max_waiting), origins)

    def snapshot_parts(self) -> list[memoryview]:
        origins = snapshots.parts("Ledger", self._origins, {})
        return origins + self.monitor.snapshot_parts() + self.host.snapshot_parts()

    def apply(self, inputs: Inputs) -> tuple[list[Output], Issued]:
        """Hosted predictions are written into `inputs`, so `replay` need not make them."""
        outputs = self._obey(inputs.control, must_load=True)
        if not self.host.models:
            for prediction in inputs.predictions:
                prediction.features = None  # they would only swell the journal
        runs = [self.monitor.run(*batch) for batch in self.host.batches(inputs.in_order())]
        for results in runs:
            outputs += results.records()
        return outputs, Issued.of(runs)

    def replay(self, inputs: Inputs, issued: Issued, had_bad_control: bool) -> int:
        """Take a commit again, as it was served. Returns how many intervals `issued` lacked."""
        self._obey(inputs.control, must_load=had_bad_control)
        start = lacking = 0
        for events, learners in self.host.batches(inputs.in_order()):
            rows, served = issued.between(start, start + len(events))
            events.set_served(rows, served)
            answered = self.monitor.run(events, learners).answered
            lacking += len(np.setdiff1d(answered, rows, assume_unique=True))
            start += len(events)
        return lacking

    def host_files(self, files: Mapping[str, bytes]) -> bool:
        """Host the models that the settings name now. Returns whether any changed."""
        before, origins = dict(self.host.models), self._origins
        for name in set(origins.configured) - set(files):
            self._drop(name)
        for name, data in files.items():
            self.host.add(name, data)
        origins.configured = list(files)
        origins.published = [name for name in origins.published if name not in files]
        self.host.report_errors()
        return before != self.host.models

    def _obey(self, messages: list[Control], must_load: bool) -> list[Output]:
        outputs: list[Output] = []
        for message in messages:
            try:
                if from_shard := message.report or message.model_set:
                    outputs += self.monitor.receive(from_shard)
                elif message.piece:
                    self._gather(message.piece, must_load)
                else:
                    self._withdraw(message.withdraw)
            except (StreamconfError, msgspec.DecodeError) as error:
                log.warning("a control message was rejected", extra={"error": str(error)})
                outputs.append(Rejection(BAD_CONTROL, str(error), message))  # type: ignore[arg-type]
        return outputs

    def _withdraw(self, name: str | None) -> None:
        if name is None or name not in self._origins.published:
            published = ", ".join(self._origins.published) or "none"
            raise InputError(f"{name!r} is no published model; those are: {published}")
        self._drop(name)

    def _gather(self, piece: Piece, must_load: bool) -> None:
        pieces = self._origins.pieces
        if piece.index not in (0, len(pieces)):
            raise InputError("the start of this publication is missing")
        pieces[piece.index :] = [piece.data]
        if len(pieces) == piece.count:
            whole, self._origins.pieces = b"".join(pieces), []
            publication, arrays = snapshots.unpack("Publication", whole, Publication)
            if publication.identity not in self._origins.identities:
                self._take_up(publication, arrays["file"].tobytes(), must_load)

    def _take_up(self, publication: Publication, file: bytes, must_load: bool) -> None:
        origins, name = self._origins, publication.model
        if name in origins.configured:
            raise InputError(f"a model {name!r} is hosted from a file already")
        if name:
            self.host.add(name, file, must_load)
            origins.published = [*(each for each in origins.published if each != name), name]
            if len(origins.published) > MAX_PUBLISHED:
                in_service = self.monitor.champions()
                if spare := [each for each in origins.published[:-1] if each not in in_service]:
                    self._drop(spare[0])
        rows = self.monitor.warm_start(publication.warm_start)
        origins.identities = [*origins.identities[-_IDENTITIES_KEPT:], publication.identity]
        log.info("took up a publication", extra={"model": name, "calibration_rows": rows})

    def _drop(self, name: str) -> None:
        self.host.remove(name)
        if name in self._origins.published:
            self._origins.published.remove(name)
        log.info("stopped hosting a model", extra={"model": name})
