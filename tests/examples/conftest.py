from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def _examples_on_path():
    """As when one is run as a script: they import each other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        yield
