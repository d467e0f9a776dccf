from pathlib import Path

import pytest

from rewrite.authoring.examples import Grade, run_examples
from rewrite.authoring.survey import Survey

CONSTRUCTS = Path(__file__).with_name("constructs.rules")
NAMES = [rows[0].name for _, rows in Survey(CONSTRUCTS).rules()]


@pytest.fixture(scope="module")
def survey():
    return Survey(CONSTRUCTS)


@pytest.mark.parametrize("name", NAMES)
def test_construct(survey, name):
    outcomes = list(run_examples(survey, [name]))
    best = Grade.UNCOMPARED if name == "declared_operator" else Grade.PASSED
    assert outcomes
    assert [str(outcome) for outcome in outcomes if outcome.failed or outcome.grade < best] == []
