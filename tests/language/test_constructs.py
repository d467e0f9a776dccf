import re
from functools import cache
from pathlib import Path

import pytest

from rewrite.authoring.examples import Grade, run_examples
from rewrite.authoring.standalone import StandaloneRules

FILES = sorted(Path(__file__).parent.glob("*.rules"))
RULES = [(path, name) for path in FILES for name in re.findall(r"^rule (\w+)", path.read_text("utf-8"), re.MULTILINE)]
loaded = cache(StandaloneRules)


@pytest.mark.parametrize(("path", "name"), RULES, ids=[name for _, name in RULES])
def test_construct(path, name):
    outcomes = list(run_examples(loaded(path), [name], most_variations=0))
    best = Grade.UNCOMPARED if name == "declared_operator" else Grade.PASSED
    assert outcomes
    assert [str(outcome) for outcome in outcomes if outcome.failed or outcome.grade < best] == []
