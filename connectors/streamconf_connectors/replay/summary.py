"""What a replay found, in the words and figures that the terminal and the report share."""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

from streamconf.monitor.engine import Monitor
from streamconf.monitor.statistics import Tally
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.files.output import needs_guard
from streamconf_connectors.replay.job import ReplayJob

MOST_KEYS = 200
FEWEST_LABELS_TO_JUDGE = 50


class Rejections(NamedTuple):
    total: int
    rejected: str
    reason: str
    detail: str
    example: str


class Verdict(NamedTuple):
    grade: str
    headline: str


@dataclass(frozen=True)
class Summary:
    job: ReplayJob
    tallies: tuple[Tally, ...]
    key_count: int
    worst_keys: list[tuple[str | None, Tally]]
    missing_labels: int
    rejections: list[Rejections]
    notes: list[str]

    @property
    def verdict(self) -> Verdict:
        tally = self.tallies[0]
        if tally.bounded_labels < FEWEST_LABELS_TO_JUDGE:
            count = tally.bounded_labels
            return Verdict("unsure", f"Too little to judge: {count} bounded intervals have a label")
        level = tally.confidence_level
        figures = f"{tally.coverage:.1%} covered, against a target of {level * 100:g}%"
        # A gap has to be both more than chance and large enough to matter.
        if abs(_shortfall(tally)) < 3 or abs(tally.coverage - level) < 0.2 * min(level, 1 - level):
            return Verdict("good", f"On target: {figures}")
        if tally.coverage < level:
            return Verdict("bad", f"Intervals are too narrow: {figures}")
        return Verdict("unsure", f"Intervals cover more than asked: {figures}")


class LabelCounts(NamedTuple):
    missing: int
    early: int


def count_labels(database: Database, job: ReplayJob) -> LabelCounts:
    is_early = "actual IS NOT NULL AND label_time < time" if job.label_time else "false"
    counts = f"count(*) - count(actual), count(*) FILTER ({is_early})"
    return LabelCounts(*one_row(database, f"SELECT {counts} FROM rows WHERE fault = 0"))


def summarise(database: Database, job: ReplayJob, monitor: Monitor, labels: LabelCounts) -> Summary:
    keys = [(key, each[0]) for key, each in monitor.key_tallies().items()] if job.keys else []
    return Summary(
        job=job,
        tallies=monitor.tallies(),
        key_count=len(keys),
        worst_keys=heapq.nlargest(MOST_KEYS, keys, key=lambda pair: _shortfall(pair[1])),
        missing_labels=labels.missing,
        rejections=count_rejections(database),
        notes=_notes(database, job, monitor, labels),
    )


def count_rejections(database: Database) -> list[Rejections]:
    rows = database.execute("""
        SELECT count(*), rejected, reason, detail, arg_min(
            coalesce('row ' || row, 'line ' || line) || ': ' || left(original, 200), rowid)
        FROM rejections GROUP BY rejected, reason, detail ORDER BY 1 DESC, 2, 3, 4
    """).fetchall()
    return [Rejections(*row) for row in rows]


def _shortfall(tally: Tally) -> float:
    """Standard errors below the target, so that a rare key's one miss does not rank it worst."""
    if not tally.labels:
        return -math.inf
    level = tally.confidence_level
    return (level - tally.coverage) / math.sqrt(level * (1 - level) / tally.labels)


def _notes(database: Database, job: ReplayJob, monitor: Monitor, labels: LabelCounts) -> list[str]:
    counts = monitor.counts()
    is_guarded = "false" if job.verbatim else f"{needs_guard('id')} OR {needs_guard('key')}"
    (guards,) = one_row(database, f"SELECT count(*) FROM intervals WHERE {is_guarded}")
    notes = {
        "Labels dated before their prediction, each held back until that was answered "
        "(check --label-time and its time zone)": labels.early,
        "Labels too far from their prediction to be scored (see --max-wait and --max-waiting)": (
            counts.expired_labels + counts.early_labels
        ),
        "Keys dropped to make room, with their figures (see --max-keys)": counts.evicted_keys,
        "Predictions whose key found no room (see --max-keys)": counts.refused_keys,
        "Rows of intervals.csv with a ' before the id or key, so that a spreadsheet does not run "
        "it (see --verbatim)": guards,
    }
    return [f"{note}: {count:,}" for note, count in notes.items() if count]
