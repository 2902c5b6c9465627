"""The hosted models of one partition."""

from collections.abc import Sequence
from numbers import Integral
from typing import IO, Any, Self

import msgspec
import numpy as np
from xxhash import xxh3_128_digest

from streamconf import snapshots
from streamconf.errors import SettingsError, SnapshotError, StreamconfError
from streamconf.monitor.records import Label, Prediction
from streamconf.monitor.settings import MAX_ID_LENGTH
from streamconf.settings import require_range
from streamconf_connectors.hosting.candidate import Candidate, Entries, Standing, digest_of
from streamconf_connectors.hosting.learner import Learner, load_learner
from streamconf_connectors.hosting.lessons import Lessons, Question
from streamconf_connectors.hosting.values import Features, is_missing, usable_number

MAX_WAITING_BYTES = 256 * 2**20


class _Facts(msgspec.Struct):
    rows: int
    models: dict[str, Standing]


class Host:
    """Gives records that have `features` a prediction from each model, and teaches learners."""

    def __init__(self, max_waiting: int, max_waiting_bytes: int = MAX_WAITING_BYTES) -> None:
        require_range("max_waiting", max_waiting, 1, 2**63)
        self._candidates: dict[str, Candidate] = {}
        self._lessons = Lessons(max_waiting, max_waiting_bytes)
        self._rows = 0  # the predictions that learners were asked for

    @property
    def names(self) -> list[str]:
        return list(self._candidates)

    @property
    def has_learners(self) -> bool:
        return bool(self._learners())

    @property
    def failures(self) -> dict[str, int]:
        """By name: entries without a number, and labels that a learner failed to learn."""
        return {name: each.standing.failures for name, each in self._candidates.items()}

    def digest(self, name: str) -> str:
        """The SHA-256 of the model's file, in hexadecimal."""
        return self._candidate(name).digest

    def add(self, name: str, data: bytes) -> None:
        """Replaces a model of that name, unless it has the same file. An error changes nothing."""
        if not name:
            raise SettingsError("a hosted model needs a name")
        old = self._candidates.get(name)
        if old and old.digest == digest_of(data):
            return
        standing = Standing(self._rows, failures=old.standing.failures if old else 0)
        try:
            self._candidates[name] = Candidate(name, data, standing)
        except StreamconfError as error:
            raise type(error)(f"model {name!r}: {error}") from None
        self._free_unused_features()

    def remove(self, name: str) -> None:
        del self._candidates[self._candidate(name).name]
        self._free_unused_features()

    def fill(self, records: Sequence[Prediction | Label]) -> None:
        """Add the missing entries to `predictions`, in place: None where a model failed."""
        if not self._candidates:
            return
        rows: list[Features] = []
        entries: list[Entries] = []
        for record in records:
            if isinstance(record, Prediction) and record.features is not None:
                record.predictions = dict(record.predictions or {})  # records may share one
                rows.append(record.features)
                entries.append(record.predictions)
        for candidate in self._candidates.values():
            if not isinstance(candidate.model, Learner):
                candidate.answer_batch(rows, entries)
        if learners := self._learners():
            for record in records:
                self._teach(learners, record)

    def snapshot_parts(self) -> list[memoryview]:
        files = {f"file {name}": each.data for name, each in self._candidates.items()}
        files |= {f"progress {each.name}": each.progress() for each in self._learners()}
        arrays: dict[str, Any] = {key: np.frombuffer(data, np.uint8) for key, data in files.items()}
        standings = {name: each.standing for name, each in self._candidates.items()}
        return snapshots.parts(
            "Host", _Facts(self._rows, standings), arrays | self._lessons.arrays()
        )

    @classmethod
    def restore(
        cls, stream: IO[bytes], max_waiting: int, max_waiting_bytes: int = MAX_WAITING_BYTES
    ) -> Self:
        facts, arrays = snapshots.read("Host", stream, _Facts)
        host = cls(max_waiting, max_waiting_bytes)
        host._rows = facts.rows
        host._lessons.load(arrays)
        for name, standing in facts.models.items():
            try:
                candidate = Candidate(name, arrays.pop(f"file {name}").tobytes(), standing)
                if isinstance(candidate.model, Learner):
                    candidate.model = load_learner(arrays.pop(f"progress {name}").tobytes())
            except StreamconfError as error:
                raise SnapshotError(f"model {name!r} cannot be restored: {error}") from None
            host._candidates[name] = candidate
        return host

    def _teach(self, learners: list[Candidate], record: Prediction | Label) -> None:
        question = self._ask(learners, record) if isinstance(record, Prediction) else None
        id_, actual = _id_digest(record.id), usable_number(record.actual)
        if id_ is None or (actual is None and record.actual is not None):
            return  # a Monitor rejects it too
        if isinstance(record, Prediction):
            lesson = self._lessons.ask(id_, question, actual)
        else:
            lesson = None if actual is None else self._lessons.tell(id_, actual)
        if lesson:
            (row, features), actual = lesson
            for learner in learners:
                if row >= learner.standing.first_row:
                    learner.learn(features, actual)

    def _ask(self, learners: list[Candidate], record: Prediction) -> Question | None:
        if record.features is None or record.predictions is None:
            return None
        features = _encoded(record.features)
        for learner in learners:
            learner.answer_one(features, record.predictions)
        self._rows += 1
        return Question(self._rows - 1, features) if features else None

    def _learners(self) -> list[Candidate]:
        return [each for each in self._candidates.values() if isinstance(each.model, Learner)]

    def _free_unused_features(self) -> None:
        if not self.has_learners:
            self._lessons.clear()

    def _candidate(self, name: str) -> Candidate:
        if name not in self._candidates:
            raise SettingsError(f"no hosted model is named {name!r}")
        return self._candidates[name]


def _id_digest(id_: object) -> bytes | None:
    text = str(id_) if isinstance(id_, str | Integral) else ""
    if not 0 < len(text) <= MAX_ID_LENGTH:
        return None
    return xxh3_128_digest(text.encode(errors="surrogatepass"))


def _encoded(features: Features) -> bytes | None:
    """river takes an absent feature for a missing one, and raises on None."""
    present = {name: value for name, value in features.items() if not is_missing(value)}
    try:
        return msgspec.json.encode(present)
    except (TypeError, ValueError, RecursionError):
        return None
