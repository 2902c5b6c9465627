"""All of a task's state that records change: its `Monitor`, and the models that it hosts."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import IO, Any, NamedTuple, Self

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.arrays import Records
from streamconf.errors import InputError, StreamconfError
from streamconf.monitor import (
    Input,
    Label,
    ModelSet,
    Monitor,
    MonitorSettings,
    Output,
    Prediction,
    Rejection,
    Results,
    Served,
    ShardReport,
    Status,
)
from streamconf.times import Time
from streamconf_connectors.hosting import Host
from streamconf_connectors.service.features import keep_features

log = logging.getLogger(__name__)
BAD_CONTROL = "bad_control"
MAX_PUBLISHED = 5
_IDENTITIES_KEPT = 10_000


class Publication(msgspec.Struct):
    """What a job hands to every task. A model's file travels beside it, as the array `file`."""

    identity: str
    """A task applies each identity once."""
    model: str | None = None
    warm_start: list[Prediction] = msgspec.field(default_factory=list, name="history")


class Piece(msgspec.Struct):
    """Part of a publication's container. All its pieces come in one transaction."""

    index: int
    count: int
    data: bytes


class Control(msgspec.Struct, omit_defaults=True):
    """What a task is told on its partition of the control topic. Has one field beside `time`."""

    time: Time = None
    report: ShardReport | None = msgspec.field(default=None, name="evidence")
    """From another task, to the first."""
    model_set: ModelSet | None = None
    """From the first task, to each of the others."""
    piece: Piece | None = None
    withdraw: str | None = None


class Inputs(msgspec.Struct):
    """The records of one commit by kind, and for each event in turn the number of its kind."""

    order: bytes
    predictions: list[Prediction]
    labels: list[Label]
    control: list[Control] = []

    @classmethod
    def of(cls, records: Sequence[Input], control: list[Control]) -> Self:
        predictions = [each for each in records if isinstance(each, Prediction)]
        labels = [each for each in records if isinstance(each, Label)]
        return cls(bytes(isinstance(each, Label) for each in records), predictions, labels, control)

    def in_order(self) -> list[Input]:
        kinds: list[Iterator[Any]] = [iter(self.predictions), iter(self.labels)]
        return list(map(next, map(kinds.__getitem__, self.order)))


class Issued(NamedTuple):
    """The intervals of one commit, packed for the journal."""

    models: list[str]
    packed: Records  # as bytes

    @classmethod
    def of(cls, rows_and_served: Iterable[tuple[Records, Served]]) -> Self:
        codes, parts = defaultdict[str, int](count().__next__), []
        for rows, (models, lower, upper, basis) in rows_and_served:
            part = np.empty(len(rows), _issued_type(lower.shape[1]))
            part["model"] = np.fromiter(map(codes.__getitem__, models), int, len(rows))
            part["row"], part["lower"], part["upper"], part["basis"] = rows, lower, upper, basis
            parts.append(part.tobytes())
        return cls(list(codes), np.frombuffer(b"".join(parts), np.uint8))

    def between(self, start: int, stop: int, levels: int) -> tuple[Records, Served]:
        """For the events from `start` to `stop`, numbered from 0."""
        every = self.packed.view(_issued_type(levels))
        part = every[slice(*np.searchsorted(every["row"], [start, stop]))]
        models = [self.models[code] for code in part["model"].tolist()]
        return part["row"] - start, Served(models, part["lower"], part["upper"], part["basis"])


@cache
def _issued_type(levels: int) -> np.dtype[Any]:
    bounds = [("lower", "<f8", (levels,)), ("upper", "<f8", (levels,)), ("basis", "u1", (levels,))]
    return np.dtype([("row", "<i4"), ("model", "<i4"), *bounds])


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
        if monitor.is_migrated and monitor.settings.features is None:
            # The features in a journal of version 1 were for hosted models alone.
            monitor.adopt(msgspec.structs.replace(monitor.settings, features=()))
        return cls(monitor, Host.restore(stream, monitor.settings.max_waiting), origins)

    def snapshot_parts(self) -> list[memoryview]:
        origins = snapshots.parts("Ledger", self._origins, {})
        return origins + self.monitor.snapshot_parts() + self.host.snapshot_parts()

    def apply(self, inputs: Inputs) -> tuple[list[Output], Issued]:
        """Hosted predictions are written into `inputs`, so `replay` need not make them."""
        outputs = self._obey(inputs.control, must_load=True)
        if not self.host.models:
            keep_features(inputs.predictions, self.monitor.settings.features)
        start, served = 0, []
        for events, learners in self.host.batches(inputs.in_order()):
            results = self.monitor.run(events, learners)
            outputs += results.records()
            served.append((start + results.answered, results.served))
            start += len(events)
        return outputs, Issued.of(served)

    def replay(
        self, inputs: Inputs, issued: Issued, had_bad_control: bool, repeats: Sequence[int] = ()
    ) -> list[Results]:
        """Take a commit again, as it was served. The labels at `repeats` correct nothing."""
        self._obey(inputs.control, must_load=had_bad_control)
        start, results = 0, []
        for events, learners in self.host.batches(inputs.in_order()):
            stop = start + len(events)
            events.set_served(*issued.between(start, stop, len(self.monitor.settings.levels)))
            rows = [row - start for row in repeats if start <= row < stop]
            events.reject(rows, Status.REPEATED_LABEL)
            results.append(self.monitor.run(events, learners))
            start = stop
        return results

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
