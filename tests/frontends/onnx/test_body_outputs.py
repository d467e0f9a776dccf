"""The copies that the writer adds to a body count as operators of the result."""

import pytest
from support import parse, rewritten

from rewrite.errors import CheckFailed

NEEDING = {
    "Identity": """(bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] p) { p = Constant<value_floats = [1., 2.]>() },
        else_branch = b () => (float[2] q) { q = Neg(x) }> }""",
    "Transpose": """(int64 n, string[2] x) => (string[?, 2] y) { y = Loop(n, "") <
        body = b (int64 i, bool c) => (bool d, string[2] s) { d = Identity(c)  s = Concat<axis=0>(x) }> }""",
}


@pytest.mark.parametrize("option", ["without", "forbid"])
@pytest.mark.parametrize("op", NEEDING)
def test_an_unwanted_copy_fails_the_run(op, option):
    with pytest.raises(CheckFailed, match=f"needs {op} to copy|{op} in "):
        rewritten(parse(NEEDING[op]), **{option: [op]})


@pytest.mark.parametrize("op", NEEDING)
def test_a_copy_that_the_target_has_is_written(op):
    result, _ = rewritten(parse(NEEDING[op]), without=["Erf"])
    assert op in [node.op_type for body in result.graph.node[0].attribute for node in body.g.node]
