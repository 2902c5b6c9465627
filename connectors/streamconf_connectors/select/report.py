"""The report of a selection."""

from collections.abc import Iterator

import numpy as np

from streamconf_connectors.report.axes import Axis, position_axis, value_axis
from streamconf_connectors.report.charts import Chart
from streamconf_connectors.report.figures import counted, listed, printable, quantity, shortened
from streamconf_connectors.report.page import render_page
from streamconf_connectors.select.outcome import Outcome

_MOST_CANDIDATES = 300
_MOST_NAMES = 8
_CLOSE_UP = 4  # times the span of the set's own errors


def headline(outcome: Outcome) -> str:
    used, offered = outcome.features_of(outcome.choice.chosen), set(outcome.design.term_features)
    return f"Chose {outcome.name}, with {len(used):,} of {counted(len(offered), 'feature')}"


def accuracy(outcome: Outcome) -> str:
    fitted = f"Fitted on {counted(outcome.fitted_rows, 'row')}"
    if not len(outcome.actuals):
        return f"{fitted}, with none held out."
    which = "other" if outcome.sample.times is None else "latest"
    return (
        f"{fitted}. On the {which} {len(outcome.actuals):,}, its root mean squared error is "
        f"{quantity(outcome.error)}, against {quantity(outcome.error_of_mean)} for a constant."
    )


def set_summary(outcome: Outcome) -> str:
    choice = outcome.choice
    if not choice.members:
        return "Too few rows were held out to test the candidates."
    tested = counted(int(np.isfinite(choice.pvalues).sum()), "candidate")
    return (
        f"The set has {len(choice.members):,} of the {tested} tested (alpha {outcome.job.alpha:g})."
    )


def importance_summary(outcome: Outcome) -> str:
    found, chosen = outcome.importance, outcome.features_of(outcome.choice.chosen)
    if not found:
        return "The model has no feature to leave out."
    if not np.isfinite(found[0].upper):
        return "Too few rows were held out to tell which features matter."
    names = [each.feature for each in found if each.important]
    which = f": {listed(names, _MOST_NAMES)}" if names else ""
    among = "chosen" if len(found) == len(chosen) else "most influential"
    measured = counted(len(found), f"{among} feature")
    return f"The error is shown to grow without {len(names):,} of the {measured}{which}."


def _importance_chart(outcome: Outcome) -> Chart | None:
    """A line for each feature, with its name above its interval."""
    if not outcome.importance:
        return None
    names, *numbers, flags = zip(*outcome.importance, strict=True)
    (estimates, lower, upper), is_important = np.array(numbers), np.array(flags)
    heights = -np.arange(len(names), dtype=float)
    labels = {y + 0.2: printable(shortened(n, 40)) for y, n in zip(heights, names, strict=True)}
    y = Axis(heights[-1] - 0.4, 0.8, labels)
    chart = Chart(value_axis([0, *estimates, *lower, *upper]), y)
    chart.line("target", "No change", [0, 0], [y.low, y.high])
    ends = np.column_stack((lower, upper, upper)).ravel()
    chart.line("served", "Interval", ends, np.outer(heights, [1, 1, np.nan]).ravel())
    chart.dots("rival", "Not shown to matter", estimates[~is_important], heights[~is_important])
    chart.dots("in-set", "Matters", estimates[is_important], heights[is_important])
    return chart


def select_report(outcome: Outcome) -> str:
    choice = outcome.choice
    errors = np.sqrt(choice.risks)
    marked = errors[[*choice.members, choice.chosen]]
    # The first models are often so bad that they flatten the part of the curve that matters.
    least = errors.min()
    is_near = errors <= least + max(_CLOSE_UP * (marked.max() - least), 0.01 * least)
    has_close_up = is_near.sum() > 1 and np.ptp(errors) > _CLOSE_UP * np.ptp(errors[is_near])
    return render_page(
        "select.html",
        outcome=outcome,
        job=outcome.job,
        headline=headline(outcome),
        accuracy=accuracy(outcome),
        set_summary=set_summary(outcome),
        warnings=list(outcome.warnings()),
        curve=_curve(outcome, np.arange(len(errors))),
        close_up=_curve(outcome, np.flatnonzero(is_near)) if has_close_up else None,
        candidates=_candidates(outcome),
        importance_summary=importance_summary(outcome),
        importance_chart=_importance_chart(outcome),
    )


def _curve(outcome: Outcome, shown: np.ndarray) -> Chart:
    choice = outcome.choice
    sizes, errors = choice.sizes, np.sqrt(choice.risks)
    x = position_axis(
        max(int(sizes[shown].min()) - 1, 0), int(np.ceil(sizes[shown].max())), has_time=False
    )
    chart = Chart(x, value_axis(errors[shown]))
    others = np.setdiff1d(shown, choice.members)
    chart.line("interval", "Path", sizes[shown], errors[shown])
    chart.dots("rival", "Not in the set", sizes[others], errors[others])
    chart.dots("chosen", "Chosen", sizes[[choice.chosen]], errors[[choice.chosen]])
    chart.dots("in-set", "In the set", sizes[choice.members], errors[choice.members])
    return chart


def _candidates(outcome: Outcome) -> Iterator[dict[str, object]]:
    """Those with the least risk, each with how its features differ from the chosen model's."""
    choice = outcome.choice
    chosen = set(outcome.features_of(choice.chosen))
    for index in np.sort(np.argsort(choice.risks, kind="stable")[:_MOST_CANDIDATES]):
        own = set(outcome.features_of(index))
        changes = [
            f"{word} {listed(sorted(names), _MOST_NAMES)}"
            for word, names in (("with", own - chosen), ("without", chosen - own))
            if names
        ]
        marks = {"chosen": index == choice.chosen, "in the set": index in choice.members}
        yield {
            "name": choice.names[index],
            "status": ", ".join(mark for mark, applies in marks.items() if applies),
            "change": "; ".join(changes) or "the same",
            "size": choice.sizes[index],
            "error": choice.risks[index] ** 0.5,
            "pvalue": choice.pvalues[index],
        }
