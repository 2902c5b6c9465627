"""One hosted model, kept from harming the stream when it fails."""

import hashlib
import logging
from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import msgspec

from streamconf.errors import InputError
from streamconf_connectors.hosting.learner import Learner, dump_learner, load_learner
from streamconf_connectors.hosting.linear import LinearModel
from streamconf_connectors.hosting.model_files import StaticModel, load_model
from streamconf_connectors.hosting.values import Features, usable_number

PATIENCE = 100  # after so many failures in a row, only one row in so many is tried
_SUSPECT_AFTER = 10  # failures in a row, from which a batch starts with a call for one row

Entries: TypeAlias = dict[str, float | None]

log = logging.getLogger(__name__)


class Standing(msgspec.Struct):
    """Counted in rows, so that neither batches nor a second run of filled records change it."""

    first_row: int
    """It has seen no earlier prediction, and so learns from none."""
    failures: int = 0
    failed_answers: int = 0  # in a row
    failed_lessons: int = 0  # in a row


class Candidate:
    def __init__(self, name: str, data: bytes, standing: Standing) -> None:
        self.name, self.data, self.standing = name, data, standing
        self.model = load_model(data)
        self.digest = digest_of(data)
        self._has_warned = False

    def answer_batch(self, rows: Sequence[Features], entries: Sequence[Entries]) -> None:
        """For a static model: one call, unless a row makes it raise."""
        model = self.model
        assert not isinstance(model, Learner)
        unanswered = [
            row for row, given in zip(rows, entries, strict=True) if self.name not in given
        ]
        ahead: deque[float | None] = deque()
        position, size = 0, len(unanswered)
        for given in entries:
            answer = None
            if self.name not in given:
                # A linear model fails without raising, so pausing it would save nothing.
                if isinstance(model, LinearModel) or _is_due(self.standing.failed_answers):
                    if not ahead:
                        is_failing = self.standing.failed_answers >= _SUSPECT_AFTER
                        size = 1 if is_failing else size
                        ahead += self._answer_leading(model, unanswered[position : position + size])
                        size = 2 * len(ahead)
                    answer = ahead[0]
                if ahead:
                    ahead.popleft()
                position += 1
            self._enter(given, answer)

    def answer_one(self, features: bytes | None, given: Entries) -> None:
        """For a learner. It is asked even if its entry stands, since predicting can change it."""
        assert isinstance(self.model, Learner)
        answer = None
        if features and _is_due(self.standing.failed_answers):
            try:
                answer = self.model.regressor.predict_one(msgspec.json.decode(features))
            except Exception as error:
                self._warn(error)
        self._enter(given, usable_number(answer))

    def learn(self, features: bytes, actual: float) -> None:
        assert isinstance(self.model, Learner)
        if _is_due(self.standing.failed_lessons):
            try:
                self.model.regressor.learn_one(msgspec.json.decode(features), actual)
            except Exception as error:
                self._warn(error)
            else:
                self.standing.failed_lessons = 0
                return
        self.standing.failed_lessons += 1
        self.standing.failures += 1

    def progress(self) -> bytes:
        """A learner as it is now, signed."""
        assert isinstance(self.model, Learner)
        try:
            return dump_learner(self.model.regressor)
        except InputError as error:
            # Without a snapshot the stream would stop, and the live state must be the stored one.
            log.warning("a learner starts anew", extra={"model": self.name, "error": str(error)})
            self.model = load_learner(self.data)
            self.standing.failures += 1
            return self.data

    def _answer_leading(self, model: StaticModel, rows: Sequence[Features]) -> list[float | None]:
        """Answers for the first row or more: the rows are halved until none of them raises."""
        while rows:
            try:
                return [usable_number(answer) for answer in model.predict(rows)]
            except Exception as error:
                self._warn(error)
                rows = rows[: len(rows) // 2]
        return [None]

    def _enter(self, given: Entries, answer: float | None) -> None:
        if usable_number(given.setdefault(self.name, answer)) is None:
            self.standing.failures += 1
            self.standing.failed_answers += 1
        else:
            self.standing.failed_answers = 0

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            cause = f"{type(error).__name__}: {error}"[:300]
            log.warning("a hosted model raised", extra={"model": self.name, "error": cause})


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_due(failed_in_a_row: int) -> bool:
    return failed_in_a_row < PATIENCE or failed_in_a_row % PATIENCE == PATIENCE - 1
