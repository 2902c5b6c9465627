"""One hosted model, kept from harming the stream when it fails."""

import hashlib
import logging
from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import msgspec

from streamconf.errors import InputError, SettingsError, StreamconfError
from streamconf_connectors.hosting.learner import Learner, dump_learner
from streamconf_connectors.hosting.linear import LinearModel
from streamconf_connectors.hosting.model_files import Model, StaticModel, load_model
from streamconf_connectors.hosting.values import Features, usable_number

PATIENCE = 100  # after so many failures in a row, only one row in so many is tried
_SUSPECT_AFTER = 10  # failures in a row, from which a batch starts with a call for one row
UNANSWERED = float("nan")
"""Holds a learner's place among a record's predictions. It is told from other NaNs by identity."""

Predictions: TypeAlias = dict[str, float | None]

log = logging.getLogger(__name__)


class Counters(msgspec.Struct):
    """In rows, so that neither batches nor a second run of filled records change them."""

    first_row: int
    """It has seen no earlier prediction, and so learns from none."""
    failures: int = 0
    failed_answers: int = 0  # in a row
    failed_updates: int = msgspec.field(default=0, name="failed_lessons")  # in a row


class Candidate:
    """`model` is None if it does not load. Its bytes are kept, in case a later start can."""

    def __init__(self, name: str, file: bytes, counters: Counters, trained: bytes = b"") -> None:
        self.name, self.file, self.counters, self._trained = name, file, counters, trained
        self.digest, self._has_warned = digest_of(file), False
        self.model: Model | None = None
        self.error: StreamconfError | None = None
        for data in (trained, file) if trained else (file,):
            try:
                self.model, self._trained = load_model(data), b""
                break
            except StreamconfError as error:
                self.error = type(error)(f"model {name!r}: {error}")
                if isinstance(error, SettingsError):
                    break  # the operator can put that right, and nothing need be lost

    def report_error(self) -> None:
        if self.error:
            outcome = "starts anew from its file" if self.model else "is out of service"
            facts = {"model": self.name, "error": str(self.error)}
            log.error(f"a hosted model no longer loads, and {outcome}", extra=facts)
            self.counters.failures += 1

    def answer_batch(self, rows: Sequence[Features], answers: Sequence[Predictions]) -> None:
        """For a static model: one call, unless a row makes it raise."""
        model, counters = self.model, self.counters
        assert not isinstance(model, Learner)
        unanswered = [
            row for row, given in zip(rows, answers, strict=True) if self.name not in given
        ]
        ahead: deque[float | None] = deque()
        position, size = 0, len(unanswered)
        for given in answers:
            if self.name not in given:
                answer = None
                # A linear model fails without raising, so pausing it would save nothing.
                if model and (isinstance(model, LinearModel) or _is_due(counters.failed_answers)):
                    if not ahead:
                        size = 1 if counters.failed_answers >= _SUSPECT_AFTER else size
                        ahead += self._answer_leading(model, unanswered[position : position + size])
                        size = 2 * len(ahead)
                    answer = ahead[0]
                if ahead:
                    ahead.popleft()
                given[self.name] = answer
                position += 1
            self._count(given[self.name])

    def answer_one(self, features: bytes | None, given: Predictions) -> float | None:
        """For a learner. It is asked even if it has answered, since predicting can change it."""
        assert isinstance(self.model, Learner)
        answer = None
        if features and _is_due(self.counters.failed_answers):
            try:
                answer = self.model.regressor.predict_one(msgspec.json.decode(features))
            except Exception as error:
                self._warn(error)
        if given.get(self.name, UNANSWERED) is UNANSWERED:
            given[self.name] = usable_number(answer)
        return self._count(given[self.name])

    def learn(self, features: bytes, actual: float) -> None:
        assert isinstance(self.model, Learner)
        if _is_due(self.counters.failed_updates):
            try:
                self.model.regressor.learn_one(msgspec.json.decode(features), actual)
            except Exception as error:
                self._warn(error)
            else:
                self.counters.failed_updates = 0
                return
        self.counters.failed_updates += 1
        self.counters.failures += 1

    def trained(self) -> bytes:
        """A learner as it is now, signed. Empty for a static model."""
        if not isinstance(self.model, Learner):
            return self._trained
        try:
            return dump_learner(self.model.regressor)
        except InputError as error:
            # Without a snapshot the stream would stop, and the live state must be the stored one.
            log.warning("a learner starts anew", extra={"model": self.name, "error": str(error)})
            self.model = load_model(self.file)
            self.counters.failures += 1
            return self.file

    def _answer_leading(self, model: StaticModel, rows: Sequence[Features]) -> list[float | None]:
        """Answers for the first row or more: the rows are halved until none of them raises."""
        while rows:
            try:
                return [usable_number(answer) for answer in model.predict(rows)]
            except Exception as error:
                self._warn(error)
                rows = rows[: len(rows) // 2]
        return [None]

    def _count(self, answer: float | None) -> float | None:
        number, counters = usable_number(answer), self.counters
        counters.failures += number is None
        counters.failed_answers = counters.failed_answers + 1 if number is None else 0
        return number

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            cause = f"{type(error).__name__}: {error}"[:300]
            log.warning("a hosted model raised", extra={"model": self.name, "error": cause})


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_due(failed_in_a_row: int) -> bool:
    return failed_in_a_row < PATIENCE or failed_in_a_row % PATIENCE == PATIENCE - 1
