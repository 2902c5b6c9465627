"""The pages lead to each other, and the reference leaves nothing out."""

import re
from pathlib import Path

import pytest

import streamconf
import streamconf.sklearn
from streamconf_connectors.cli import app

ROOT = Path(__file__).parent.parent
DOCS = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *DOCS], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert DOCS
    assert {page.resolve() for page in DOCS} <= {file for file, _ in links(ROOT / "README.md")}


def test_the_reference_has_every_public_name_and_command():
    commands = [each.callback.__name__ for each in app.registered_commands]
    listed = set(re.findall(r"`(\w+)`", prose(ROOT / "docs/reference.md")))
    assert {*streamconf.__all__, *streamconf.sklearn.__all__, *commands} - listed == set()
