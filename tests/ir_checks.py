"""A fixture that checks the IR's invariants after every firing of every test that runs in this process."""

import pytest

from rewrite.graph.invariants import violations
from rewrite.rewriting.rewriter import Rewriter

LARGEST_CHECKED = 400  # vertices: the check takes linear time, so on larger graphs it would make tests quadratic


@pytest.fixture(autouse=True)
def checked_firings(monkeypatch):
    record = Rewriter._record

    def record_and_check(rewriter, firing, touched):
        if len(rewriter.model.flow) <= LARGEST_CHECKED:
            assert violations(rewriter.model) == [], f"after {firing.name} at {firing.place}"
        return record(rewriter, firing, touched)

    monkeypatch.setattr(Rewriter, "_record", record_and_check)
