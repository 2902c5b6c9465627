"""Filling in a report's template. Every value is escaped."""

import base64
import hashlib
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from streamconf_connectors.report import figures, findings

_PACKAGE = "streamconf_connectors.report"


class Asset(NamedTuple):
    """A style sheet or script of ours. The page's policy allows these by digest, and no other."""

    text: Markup
    digest: str


def render_page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"figures": figures, "findings": findings}
    environment.filters["printable"] = figures.printable
    environment.filters["thousands"] = "{:,}".format
    page = environment.get_template(template)
    return page.render(values, style=_asset("style.css"), script=_asset("sort.js"))


def _asset(name: str) -> Asset:
    text = (files(_PACKAGE) / "templates" / name).read_text(encoding="utf-8")
    return Asset(Markup(text), base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())
