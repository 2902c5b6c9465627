"""All of a task's state that records change: its `Monitor`, and the models that it hosts."""

import logging
from collections.abc import Iterator, Mapping
from typing import IO, Any, Self

import msgspec

from streamconf import snapshots
from streamconf.errors import InputError, StreamconfError
from streamconf.monitor.engine import Monitor
from streamconf.monitor.records import Input, Label, Output, Prediction, Rejection
from streamconf.monitor.settings import MonitorSettings
from streamconf_connectors.hosting.host import Host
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


class _Ledger(msgspec.Struct):
    """Where the hosted models came from."""

    configured: list[str] = []
    published: list[str] = []  # oldest first
    identities: list[str] = []
    pieces: list[bytes] = []  # of a publication that is still arriving


class Engine:
    def __init__(self, monitor: Monitor, host: Host, ledger: _Ledger) -> None:
        self.monitor, self.host, self._ledger = monitor, host, ledger

    @classmethod
    def new(cls, settings: MonitorSettings) -> Self:
        monitor = Monitor(**msgspec.structs.asdict(settings))
        return cls(monitor, Host(settings.max_waiting), _Ledger())

    @classmethod
    def restore(cls, stream: IO[bytes]) -> Self:
        ledger, _ = snapshots.read("Ledger", stream, _Ledger)
        monitor = Monitor.restore(stream)
        return cls(monitor, Host.restore(stream, monitor.settings.max_waiting), ledger)

    def snapshot_parts(self) -> list[memoryview]:
        ledger = snapshots.parts("Ledger", self._ledger, {})
        return ledger + self.monitor.snapshot_parts() + self.host.snapshot_parts()

    def apply(self, inputs: Inputs, wants_answers: bool = True) -> list[Output]:
        """Hosted predictions are written into `inputs`, so a second run need not make them."""
        outputs: list[Output] = []
        for message in inputs.control:
            try:
                outputs += self._obey(message)
            except (StreamconfError, msgspec.DecodeError) as error:
                log.warning("a control message was rejected", extra={"error": str(error)})
                outputs.append(Rejection(BAD_CONTROL, str(error), message))  # type: ignore[arg-type]
        records = inputs.in_order()
        if self.host.names:
            self.host.fill(records)
        else:
            for prediction in inputs.predictions:
                prediction.features = None  # they would only swell the journal
        if wants_answers:
            return outputs + self.monitor.process(records)
        self.monitor.absorb(records)
        return outputs

    def host_files(self, files: Mapping[str, bytes]) -> bool:
        """Host the models that the settings name now. Returns whether any changed."""
        before = {name: self.host.digest(name) for name in self.host.names}
        for name in set(self._ledger.configured) - set(files):
            self._drop(name)
        for name, data in files.items():
            self.host.add(name, data)
        self._ledger.configured = list(files)
        self._ledger.published = [name for name in self._ledger.published if name not in files]
        return before != {name: self.host.digest(name) for name in self.host.names}

    def _obey(self, message: Control) -> list[Output]:
        if heard := message.evidence or message.model_set:
            return self.monitor.hear(heard)
        if message.piece:
            self._gather(message.piece)
        elif message.withdraw in self._ledger.published:
            self._drop(str(message.withdraw))
        else:
            published = ", ".join(self._ledger.published) or "none"
            raise InputError(f"{message.withdraw!r} is no published model; those are: {published}")
        return []

    def _gather(self, piece: Piece) -> None:
        pieces = self._ledger.pieces
        if piece.index not in (0, len(pieces)):
            raise InputError("the start of this publication is missing")
        pieces[piece.index :] = [piece.data]
        if len(pieces) == piece.count:
            whole, self._ledger.pieces = b"".join(pieces), []
            publication, arrays = snapshots.unpack("Publication", whole, Publication)
            if publication.identity not in self._ledger.identities:
                self._take_up(publication, arrays["file"].tobytes())

    def _take_up(self, publication: Publication, file: bytes) -> None:
        ledger, name = self._ledger, publication.model
        if name in ledger.configured:
            raise InputError(f"a model {name!r} is hosted from a file already")
        if name:
            self.host.add(name, file)
            ledger.published = [*(each for each in ledger.published if each != name), name]
            if len(ledger.published) > MAX_PUBLISHED:
                in_service = self.monitor.champions()
                if spare := [each for each in ledger.published[:-1] if each not in in_service]:
                    self._drop(spare[0])
        rows = self.monitor.calibrate(publication.history)
        ledger.identities = [*ledger.identities[-_IDENTITIES_KEPT:], publication.identity]
        log.info("took up a publication", extra={"model": name, "calibration_rows": rows})

    def _drop(self, name: str) -> None:
        self.host.remove(name)
        if name in self._ledger.published:
            self._ledger.published.remove(name)
        log.info("stopped hosting a model", extra={"model": name})
