"""Charts as inline SVG, in one style. They hold none of the user's text: captions do."""

import io
from collections.abc import Callable

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, PALE_BLUE, GREY, RED = "#1f5fa8", "#b9d3ee", "#59636e", "#c62828"

_WIDTH_INCHES = 10
_FOOT_INCHES, _HEAD_INCHES = 0.45, 0.3


def chart(draw: Callable[[Axes], None], height_inches: float) -> Markup:
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's own style could ask for LaTeX or another time zone
        matplotlib.rcParams.update(
            {
                "axes.edgecolor": GREY,
                "axes.grid": True,
                "axes.axisbelow": True,
                "axes.spines.right": False,
                "axes.spines.top": False,
                "axes.xmargin": 0,
                "date.converter": "concise",
                "grid.color": "#e8ebef",
                "svg.fonttype": "none",
                "svg.hashsalt": "streamconf",  # the same input gives the same file
                "timezone": "UTC",
            }
        )
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches))
        # Fixed margins line the charts up, and take half the time of a computed layout.
        foot, head = _FOOT_INCHES / height_inches, _HEAD_INCHES / height_inches
        axes = figure.add_axes((0.075, foot, 0.9, 1 - foot - head))
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="lower right",
                bbox_to_anchor=(1, 1),
                ncols=4,
                frameon=False,
                borderpad=0,
                borderaxespad=0.2,
            )
        output = io.StringIO()
        figure.savefig(
            output, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = output.getvalue()
    return Markup(svg[svg.index("<svg") :])
