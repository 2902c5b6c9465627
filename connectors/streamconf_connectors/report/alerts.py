"""Alerts in plain words, for a report or a terminal."""

from typing import NamedTuple

from streamconf.monitor import Alert
from streamconf_connectors.report.figures import counted, minute, moment, percent, short_key_name

MILD_ALERT = "over_coverage"
TITLES = {
    "under_coverage": "Coverage too low",
    "over_coverage": "Coverage too high (mild)",
    "error_growth": "Errors have grown",
    "labels_stopped": "Labels stopped",
    "labels_unmatched": "Labels do not match",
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
    since = f" since {minute(alert.since)}" if alert.since else ""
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


def describe(episode: Episode) -> str:
    key = episode.fired.key
    subject = "the whole stream" if key is None else f"key {short_key_name(key)}"
    return f"for {subject}, fired at {beginning(episode)}. {evidence(episode.fired)}"


def beginning(episode: Episode) -> str:
    return moment(episode.fired.time, episode.fired_row)


def ending(episode: Episode) -> str:
    if episode.ended is None or episode.ended_row is None:
        return "still firing"
    reason = " (key dropped)" * episode.ended.is_evicted
    return moment(episode.ended.time, episode.ended_row) + reason
