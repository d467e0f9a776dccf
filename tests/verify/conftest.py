import pytest
from support import parse, rewritten, write_rules


@pytest.fixture
def verify(tmp_path):
    def verification(model, rules, **options):
        model = parse(model) if isinstance(model, str) else model
        return rewritten(model, write_rules(tmp_path, rules), verify=True, **options)[1].verification

    return verification
