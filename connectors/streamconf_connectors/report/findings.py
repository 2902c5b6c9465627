"""What a replay found, in the words and figures that the terminal and the report share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec

from streamconf.monitor import Alert, ModelSet, MonitorSettings, Tally
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.report import figures
from streamconf_connectors.report.figures import counted, moment, percent, pvalue, shortened

FEWEST_LABELS_TO_JUDGE = 50
MODEL_HEADINGS = ("Model", "Status", "p-value", "Mean loss", "Served", "Missing")
HORIZON_HEADINGS = ("Horizon", "Predictions", "Labels", "Coverage", "Width")
MILD_ALERT = "over_coverage"
ALERT_TITLES = {
    "under_coverage": "Coverage too low",
    "over_coverage": "Coverage too high (mild)",
    "error_growth": "Errors have grown",
    "labels_stopped": "Labels stopped",
    "labels_unmatched": "Labels do not match",
    "times_wrong": "Times are wrong",
}
_SIDES = {
    "above": " Misses were mostly above the interval.",
    "below": " Misses were mostly below the interval.",
    "both": " Misses were on both sides.",
}


class Episode(NamedTuple):
    fired: Alert
    fired_row: int
    fired_at: int
    """The time in epoch milliseconds, or the row if the log has no times."""
    ended: Alert | None
    ended_row: int | None
    ended_at: int | None


class AlertCount(NamedTuple):
    fired: int = 0
    firing: int = 0
    """At the end of the log."""


def evidence(alert: Alert) -> str:
    """Why it fired."""
    if alert.alert == "times_wrong":
        return f"{counted(alert.count, 'prediction')} had a time far out of line with the rest."
    since = "" if alert.since is None else f" since {figures.minute_or_step(alert.since)}"
    labels = f"{'the' if since else 'the last'} {counted(alert.count, 'label')}{since}"
    if alert.observed_coverage is not None and alert.target_coverage is not None:
        side = _SIDES.get(alert.side or "", "") if alert.alert == "under_coverage" else ""
        return (
            f"Intervals covered {alert.observed_coverage:.1%} of {labels}, "
            f"against a target of {percent(alert.target_coverage)}.{side}"
        )
    if alert.error_ratio is not None:
        return f"Errors were {alert.error_ratio:.1f} times their usual size over {labels}."
    if alert.unmatched_share is not None:
        return f"{alert.unmatched_share:.0%} of {labels} found no prediction."
    return f"No label came during {counted(alert.count, 'prediction')}{since}."


def describe_episode(episode: Episode) -> str:
    key = episode.fired.key
    subject = "the whole stream" if key is None else f"key {figures.short_key_name(key)}"
    return f"for {subject}, fired at {beginning(episode)}. {evidence(episode.fired)}"


def beginning(episode: Episode) -> str:
    return moment(episode.fired.time, episode.fired_row)


def ending(episode: Episode) -> str:
    if episode.ended is None or episode.ended_row is None:
        return "still firing"
    reason = " (key dropped)" * episode.ended.is_evicted
    return moment(episode.ended.time, episode.ended_row) + reason


class ModelFigures(NamedTuple):
    """One model at the end of the log. A figure that the test has not given is NaN."""

    name: str
    is_champion: bool
    is_member: bool | None
    """None if no test has run, or the last one had no recent predictions of this model."""
    pvalue: float
    mean_loss: float
    served: int
    missing: int


class Switch(msgspec.Struct):
    """A line of `model_sets.jsonl` in which the champion changed."""

    time: datetime | None
    row: int
    champion: str
    previous_champion: str
    pvalues: dict[str, float | None]


class Comparison(NamedTuple):
    latest: ModelSet | None
    models: list[ModelFigures]
    """The champion, the other members in order of preference, and then the rest by loss."""
    switches: list[Switch]
    """The whole stream's last few."""
    switch_count: int
    key_switch_count: int


def comparison_headline(comparison: Comparison) -> str:
    latest, models = comparison.latest, len(comparison.models)
    if latest is None:
        return f"Too few labels to compare the {models} models."
    pinned = "" if latest.champion in latest.members else ", which is pinned and outside the set"
    return (
        f"The champion is {shortened(latest.champion)}{pinned}. "
        f"The confidence set holds {len(latest.members)} of {models} models."
    )


def switch_lines(comparison: Comparison) -> Iterator[str]:
    count, switches = comparison.switch_count, comparison.switches
    if count > len(switches):
        yield f"The champion changed {count:,} times. The last {len(switches)}:"
    for each in switches:
        old, new = shortened(each.previous_champion), shortened(each.champion)
        found = each.pvalues.get(each.previous_champion)
        reason = "" if found is None else f", whose p-value was {pvalue(found)}"
        yield f"At {moment(each.time, each.row)}, {new} took over from {old}{reason}."
    if comparison.key_switch_count:
        yield f"Single keys changed their champion {counted(comparison.key_switch_count, 'time')}."


def model_status(model: ModelFigures) -> str:
    if model.is_champion:
        return "champion" if model.is_member else "pinned, out"
    return {True: "in the set", False: "out", None: "not tested"}[model.is_member]


def model_cells(model: ModelFigures) -> list[tuple[str, float]]:
    """The text under each heading from the p-value on, and the number behind it."""
    return [
        (pvalue(model.pvalue), model.pvalue),
        (figures.quantity(model.mean_loss), model.mean_loss),
        (f"{model.served:,}", model.served),
        (f"{model.missing:,}", model.missing),
    ]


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


class HorizonFigures(NamedTuple):
    """At the first level."""

    horizon: str
    predictions: int
    labels: int
    coverage: float
    mean_width: float


def horizon_cells(each: HorizonFigures) -> list[str]:
    coverage = "-" if math.isnan(each.coverage) else f"{each.coverage:.1%}"
    counts = (f"{count:,}" for count in (each.predictions, each.labels))
    return [each.horizon, *counts, coverage, figures.quantity(each.mean_width)]


class FeatureFigures(NamedTuple):
    name: str
    given: int
    rows: int
    categories: int | None
    """None for a feature of numbers."""
    strays: int


def features_line(features: Sequence[FeatureFigures]) -> str:
    """How each was read, which the user could not tell from the intervals."""

    def described(each: FeatureFigures) -> str:
        kind = "numbers"
        if each.categories is not None:
            kind = f"{each.categories:,} {'category' if each.categories == 1 else 'categories'}"
        missing = f", {each.rows - each.given:,} missing" * (each.given < each.rows)
        return f"{shortened(each.name)} ({kind}{missing})"

    return f"Features: {', '.join(map(described, features))}"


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
    horizons: list[HorizonFigures]
    features: list[FeatureFigures]
    counts_steps: bool

    @property
    def verdict(self) -> Verdict:
        verdict = judge(self.tallies[0], self.alerts)
        if self.log.time:
            return verdict
        assumption = "With no times, this assumes that each actual was known before the next row."
        return verdict._replace(detail=f"{verdict.detail} {assumption}")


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
    covered = f"{tally.coverage:.1%} covered, against a target of {percent(level)}"
    # A gap has to be both more than chance and large enough to matter.
    if abs(shortfall(tally)) < 3 or abs(tally.coverage - level) < 0.2 * min(level, 1 - level):
        return "good", f"On target: {covered}"
    if tally.coverage < level:
        return "bad", f"Intervals are too narrow: {covered}"
    return "unsure", f"Intervals cover more than asked: {covered}"
