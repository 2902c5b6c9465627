"""Filling in a report's template. Every value is escaped, unless it is a chart."""

from typing import Any

import jinja2

from streamconf_connectors.report import figures


def render_page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamconf_connectors.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["figures"] = figures
    environment.filters["printable"] = figures.printable
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template(template).render(values)
