"""Sets up what every test shares."""

import gc

import pytest

from rewrite.graph.invariants import violations
from rewrite.rewriting.rewriter import Rewriter

# All that platformdirs finds the cache folder by. HOME counts when a test unsets XDG_CACHE_HOME or makes it relative.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA")
LARGEST_CHECKED = 400  # vertices: the check takes linear time, so on larger graphs it would make tests quadratic


def pytest_collection_finish():
    """Spare the garbage collector the modules and the collected tests, which all live to the end."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests, and the commands that they start, out of the user's own cache folder on every platform."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        for name in CACHE_VARIABLES:
            patch.setenv(name, str(folder))
        yield folder


@pytest.fixture(autouse=True)
def checked_firings(monkeypatch):
    """Check the IR's invariants after every firing that happens in this process."""
    record = Rewriter._record

    def record_and_check(rewriter, firing, touched):
        if len(rewriter.model.flow) <= LARGEST_CHECKED:
            assert violations(rewriter.model) == [], f"after {firing.name} at {firing.place}"
        return record(rewriter, firing, touched)

    monkeypatch.setattr(Rewriter, "_record", record_and_check)
