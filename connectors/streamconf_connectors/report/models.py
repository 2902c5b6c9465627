"""A comparison of models in plain words, for a report or a terminal."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from streamconf.monitor import ModelSet
from streamconf_connectors.report.figures import counted, moment, pvalue, quantity, shortened

HEADINGS = ("Model", "Status", "p-value", "Mean loss", "Served", "Missing")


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


def headline(comparison: Comparison) -> str:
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
        evidence = "" if found is None else f", whose p-value was {pvalue(found)}"
        yield f"At {moment(each.time, each.row)}, {new} took over from {old}{evidence}."
    if comparison.key_switch_count:
        yield f"Single keys changed their champion {counted(comparison.key_switch_count, 'time')}."


def status(model: ModelFigures) -> str:
    if model.is_champion:
        return "champion" if model.is_member else "pinned, out"
    return {True: "in the set", False: "out", None: "not tested"}[model.is_member]


def model_cells(model: ModelFigures) -> list[tuple[str, float]]:
    """The text under each heading from the p-value on, and the number behind it."""
    return [
        (pvalue(model.pvalue), model.pvalue),
        (quantity(model.mean_loss), model.mean_loss),
        (f"{model.served:,}", model.served),
        (f"{model.missing:,}", model.missing),
    ]
