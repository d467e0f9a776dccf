"""A remembered miss never hides a match."""

import pytest
from support import op_counts, parse, rewritten

HEAD = """(float[2,3] x, float[3,2] z, float[N,3] w) => (float[] y, float[] idle)
    <float one = {1}, float two = {2}, int64[2] target = {2, 3}>"""
# In each pair a rule misses at the first node, and matches at the second, which differs in one thing.
TWINS = {
    "a constant": ("Mul(x, two)", "Mul(x, one)"),
    "an attribute": ("Transpose<perm=[1,0]>(x)", "Transpose<perm=[0,1]>(x)"),
    "a shape": ("Reshape(z, target)", "Reshape(x, target)"),
    "an unknown size": ("Reshape(w, target)", "Reshape(x, target)"),
    "the number of operands": ("Concat<axis=0>(x, x)", "Concat<axis=0>(x)"),
}


@pytest.mark.parametrize(("missed", "matched"), TWINS.values(), ids=TWINS)
def test_a_node_that_differs_is_tried(missed, matched):
    result, _ = rewritten(parse(f"{HEAD} {{ a = {missed}  b = {matched}  idle = Softmax(a)  y = LogSoftmax(b) }}"))
    assert op_counts(result).total() == 3
