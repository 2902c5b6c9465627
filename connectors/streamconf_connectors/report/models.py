"""A comparison of models in plain words, for a report or a terminal."""

from collections.abc import Iterator

from streamconf_connectors.replay.comparison import Comparison, Standing
from streamconf_connectors.report.figures import counted, moment, pvalue, quantity, shortened

HEADINGS = ("Model", "Status", "p-value", "Mean loss", "Served", "Missing")


def headline(comparison: Comparison) -> str:
    latest, models = comparison.latest, len(comparison.standings)
    if latest is None:
        return f"Too few labels to compare the {models} models."
    pinned = "" if latest.champion in latest.members else ", which is pinned and outside the set"
    return (
        f"The champion is {shortened(latest.champion)}{pinned}. "
        f"The confidence set holds {len(latest.members)} of {models} models."
    )


def history(comparison: Comparison) -> Iterator[str]:
    count, switches = comparison.switch_count, comparison.switches
    if count > len(switches):
        yield f"The champion changed {count:,} times. The last {len(switches)}:"
    for each in switches:
        old, new = shortened(each.previous_champion), shortened(each.champion)
        found = each.pvalues.get(each.previous_champion)
        evidence = "" if found is None else f", whose p-value was {pvalue(found)}"
        yield f"At {moment(each.time, each.row)}, {new} took over from {old}{evidence}."
    if comparison.key_switch_count:
        yield f"Single keys changed their champion {counted(comparison.key_switch_count, 'time')}."


def status(standing: Standing) -> str:
    if standing.is_champion:
        return "champion" if standing.is_member else "pinned, out"
    return {True: "in the set", False: "out", None: "not tested"}[standing.is_member]


def standing_cells(standing: Standing) -> list[tuple[str, float]]:
    """The text under each heading from the p-value on, and the number behind it."""
    return [
        (pvalue(standing.pvalue), standing.pvalue),
        (quantity(standing.mean_loss), standing.mean_loss),
        (f"{standing.served:,}", standing.served),
        (f"{standing.missing:,}", standing.missing),
    ]
