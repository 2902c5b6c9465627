import doctest
import os
import re
import subprocess
import sys
from importlib import import_module
from inspect import isclass, isfunction
from pathlib import Path

import pytest

import streamconf

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("streamconf/**/*.py"))
    if ">>>" in path.read_text()
]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_every_public_name_loads():
    assert {"Calibrator", "Monitor"} <= set(streamconf.__all__)
    for name in streamconf.__all__:
        assert getattr(streamconf, name).__name__ == name


@pytest.mark.parametrize("module", ["streamconf", "streamconf.sklearn", "streamconf.monitor"])
def test_every_exported_class_and_function_has_an_example(module):
    module = import_module(module)
    exported = {name: getattr(module, name) for name in module.__all__}
    defined = [each for each in exported.values() if isclass(each) or isfunction(each)]
    assert defined
    assert [each.__name__ for each in defined if ">>>" not in (each.__doc__ or "")] == []


def test_starting_loads_nothing_heavy():
    program = "import sys, streamconf, streamconf_connectors.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numba", "numpy", "duckdb", "kafka", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module):
    results = doctest.testmod(import_module(module))
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=os.path.basename
)
def test_doc_examples_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    """A page's blocks run as one program. A comment after `print(...)` is what it must print."""
    monkeypatch.chdir(tmp_path)
    program = "\n".join(python_blocks(page))
    exec(compile(program, page, "exec"), {})
    promised = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised
