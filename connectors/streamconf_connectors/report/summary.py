"""What a replay found, in the words and figures that the terminal and the report share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from streamconf.monitor import MonitorSettings, Tally
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.report.alerts import MILD_ALERT, AlertCount, Episode
from streamconf_connectors.report.figures import counted, percent
from streamconf_connectors.report.models import Comparison

FEWEST_LABELS_TO_JUDGE = 50


class Verdict(NamedTuple):
    grade: str
    headline: str
    detail: str


class Rejections(NamedTuple):
    total: int
    rejected: str
    reason: str
    detail: str
    example: str


class KeyFigures(NamedTuple):
    key: str | None
    tally: Tally
    alerts: AlertCount


@dataclass(frozen=True)
class Summary:
    log: LogColumns
    settings: MonitorSettings
    tallies: tuple[Tally, ...]
    key_count: int
    keys: list[KeyFigures]
    """Those with alerts first."""
    worst_keys: list[KeyFigures]
    """By coverage alone."""
    alerts: dict[str, AlertCount]
    episodes: list[Episode]
    comparison: Comparison | None
    """None with one model."""
    missing_labels: int
    rejections: list[Rejections]
    notes: list[str]

    @property
    def verdict(self) -> Verdict:
        return judge(self.tallies[0], self.alerts)


def judge(tally: Tally, alerts: Mapping[str, AlertCount]) -> Verdict:
    grade, coverage = _judge_coverage(tally)
    serious = [count for alert, count in alerts.items() if alert != MILD_ALERT]
    fired, firing = sum(each.fired for each in serious), sum(each.firing for each in serious)
    mild = alerts.get(MILD_ALERT, AlertCount()).fired
    aside = f" There {'was' if mild == 1 else 'were'} {counted(mild, 'mild signal')}." * bool(mild)
    if not fired:
        return Verdict(grade, coverage, f"No {'serious ' * bool(mild)}alert fired.{aside}")
    if not firing:
        history = f"{counted(fired, 'alert')} fired and ended. None is still firing.{aside}"
        return Verdict("bad" if grade == "bad" else "unsure", coverage, history)
    alarm = f"{counted(firing, 'alert')} still firing at the end of the log"
    if fired > firing:
        aside = f" {counted(fired - firing, 'other alert')} fired and ended.{aside}"
    if grade == "bad":
        return Verdict("bad", coverage, f"{alarm}.{aside}")
    # A good average over the whole log must not hide what is wrong at its end.
    overall = coverage.replace(":", " over the whole log:", 1)
    return Verdict("bad", f"Needs attention: {alarm}", f"{overall}.{aside}")


def shortfall(tally: Tally) -> float:
    """Standard errors below the target, so that a rare key's one miss does not rank it worst."""
    if not tally.labels:
        return -math.inf
    level = tally.confidence_level
    return (level - tally.coverage) / math.sqrt(level * (1 - level) / tally.labels)


def _judge_coverage(tally: Tally) -> tuple[str, str]:
    if tally.bounded_labels < FEWEST_LABELS_TO_JUDGE:
        count = tally.bounded_labels
        return "unsure", f"Too little to judge: {count} bounded intervals have a label"
    level = tally.confidence_level
    figures = f"{tally.coverage:.1%} covered, against a target of {percent(level)}"
    # A gap has to be both more than chance and large enough to matter.
    if abs(shortfall(tally)) < 3 or abs(tally.coverage - level) < 0.2 * min(level, 1 - level):
        return "good", f"On target: {figures}"
    if tally.coverage < level:
        return "bad", f"Intervals are too narrow: {figures}"
    return "unsure", f"Intervals cover more than asked: {figures}"
