"""All of a task's state that records change: its `Monitor`, and the models that it hosts."""

from collections.abc import Iterator, Mapping
from typing import IO, Any, Self

import msgspec

from streamconf.monitor.engine import Monitor
from streamconf.monitor.records import Input, Label, Output, Prediction
from streamconf.monitor.settings import MonitorSettings
from streamconf_connectors.hosting.host import Host
from streamconf_connectors.service.control import Control


class Inputs(msgspec.Struct):
    """The records of one commit by kind, and for each event in turn the number of its kind."""

    order: bytes
    predictions: list[Prediction]
    labels: list[Label]
    control: list[Control] = []

    def in_order(self) -> list[Input]:
        kinds: list[Iterator[Any]] = [iter(self.predictions), iter(self.labels)]
        return [next(kinds[kind]) for kind in self.order]


class Engine:
    def __init__(self, monitor: Monitor, host: Host) -> None:
        self.monitor, self.host = monitor, host

    @classmethod
    def new(cls, settings: MonitorSettings) -> Self:
        return cls(Monitor(**msgspec.structs.asdict(settings)), Host(settings.max_waiting))

    @classmethod
    def restore(cls, stream: IO[bytes]) -> Self:
        monitor = Monitor.restore(stream)
        return cls(monitor, Host.restore(stream, monitor.settings.max_waiting))

    def snapshot_parts(self) -> list[memoryview]:
        return self.monitor.snapshot_parts() + self.host.snapshot_parts()

    def apply(self, inputs: Inputs, wants_answers: bool = True) -> list[Output]:
        """Hosted predictions are written into `inputs`, so a second run need not make them."""
        outputs: list[Output] = []
        for message in inputs.control:
            if heard := message.evidence or message.model_set:
                outputs += self.monitor.hear(heard)
        records = inputs.in_order()
        self.host.fill(records)
        if wants_answers:
            return outputs + self.monitor.process(records)
        self.monitor.absorb(records)
        return outputs

    def host_files(self, files: Mapping[str, bytes], earlier: list[str]) -> bool:
        """Host the models in the settings in place of `earlier`. Returns whether any changed."""
        before = {name: self.host.digest(name) for name in self.host.names}
        for name in (set(earlier) - set(files)) & set(before):
            self.host.remove(name)
        for name, data in files.items():
            self.host.add(name, data)
        return before != {name: self.host.digest(name) for name in self.host.names}
