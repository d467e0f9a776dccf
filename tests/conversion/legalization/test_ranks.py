"""Values with too many axes."""

from itertools import permutations

import pytest
from fitting import fitted, highest_rank
from support import op_counts

from rewrite.errors import CheckFailed


def numbers(name, items):
    return f"int64[{len(items)}] {name} = {{{', '.join(map(str, items))}}}"


def between_reshapes(nodes, constants="", shape=(2, 3, 2, 4, 2, 3), batch=False):
    """A graph in which `nodes` compute b from a, which has this shape. Its input and output are flat."""
    count = 1
    for size in shape[batch:]:
        count *= size
    declared = ", ".join(filter(None, [numbers("s", [-1, *shape[1:]]), numbers("flat", [-1]), constants]))
    size = f"N, {count}" if batch else count
    return f"(float[{size}] x) => (float[?] y) <{declared}> {{ a = Reshape(x, s)  {nodes}  y = Reshape(b, flat) }}"


CASES = {
    "unary": ("t = Tanh(a)  b = Add(t, a)", ""),
    "broadcast": ("m = ReduceMax(a, k)  b = Sub(a, m)", numbers("k", [1, 3, 5])),
    "where": ("m = ReduceMean(a, k)  c = Greater(m, z)  b = Where(c, a, z)", numbers("k", [2]) + ", float z = {0}"),
    "constant": ("b = Mul(a, w)", "float[3, 1, 1, 2, 1] w = {1, 2, 3, 4, 5, 6}"),
    "softmax": ("b = Softmax<axis = 2>(a)", ""),
    "reduction": ("b = ReduceL2<keepdims = 0>(a, k)", numbers("k", [1, 2, 5])),
    "slice": ("b = Slice(a, i, j, k)", ", ".join(map(numbers, "ijk", ([1, 0, 1], [9, 3, 2], [1, 3, 4])))),
    "concat": ("t = Tanh(a)  b = Concat<axis = 3>(a, t)", ""),
    "split": ("p, q = Split<axis = 2, num_outputs = 2>(a)  b = Sub(p, q)", ""),
    "gather": ("b = Gather<axis = 3>(a, i)", "int64[2, 2] i = {0, 3, -1, 1}"),
    "pad": ('b = Pad<mode = "edge">(a, p)', numbers("p", [0, 1, 0, 0, 2, 0, 0, 0, 0, 1, 1, 0])),
    "tile": ("b = Tile(a, r)", numbers("r", [1, 2, 1, 1, 3, 1])),
    "expand": ("m = ReduceMin(a, k)  b = Expand(m, e)", numbers("k", [1, 3, 5]) + ", " + numbers("e", [2, 1, 3, 1, 2])),
    "matmul": (
        "m = ReduceSum(a, k)  t = Transpose<perm = [0, 1, 2, 3, 5, 4]>(m)  b = MatMul(a, t)",
        numbers("k", [1, 3]),
    ),
    "cumsum": ("b = CumSum(a, k)", "int64 k = {3}"),
    "layer_norm": ("b = LayerNormalization(a, w)", "float[3] w = {1, 2, 3}"),
}


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("case", CASES)
def test_operators(tmp_path, case, rank):
    after, _ = fitted(tmp_path, between_reshapes(*CASES[case]), f"target [rank={rank}]")
    assert highest_rank(after) <= rank


@pytest.mark.parametrize("case", ["unary", "softmax", "slice", "split", "reduction", "matmul"])
def test_an_open_batch(tmp_path, case):
    after, _ = fitted(tmp_path, between_reshapes(*CASES[case], batch=True), "target [rank=4]")
    assert highest_rank(after) <= 4


@pytest.mark.parametrize("rank", [3, 4])
def test_transposes(tmp_path, rank):
    for order in list(permutations(range(6)))[1 + 47 * (rank % 2) :: 94]:
        graph = between_reshapes(f"b = Transpose<perm = {list(order)}>(a)")
        after, _ = fitted(tmp_path, graph, f"target [rank={rank}]\nlegal Reshape, Transpose")
        assert highest_rank(after) <= rank, order


def test_axes_that_move_together_need_one_transpose(tmp_path):
    after, _ = fitted(tmp_path, between_reshapes("b = Transpose<perm = [0, 1, 3, 2, 4, 5]>(a)"), "target [rank=4]")
    assert op_counts(after) == {"Reshape": 2, "Transpose": 1}


def test_reshapes_alone(tmp_path):
    graph = between_reshapes("b = Unsqueeze(a, k)", numbers("k", [0]))
    after, _ = fitted(tmp_path, graph, "target [rank=4]", "prune")
    assert highest_rank(after) <= 4


def test_an_input_keeps_its_rank(tmp_path):
    with pytest.raises(CheckFailed, match="the input x: it has more than 4 axes"):
        fitted(tmp_path, "(float[1, 2, 1, 2, 3] x) => (float[1, 2, 1, 2, 3] y) { y = Relu(x) }", "target [rank=4]")


def test_several_open_sizes(tmp_path):
    graph = """(float[N, 8, H, W] x) => (float[N, 2, ?, ?] y) { y = DepthToSpace<blocksize = 2, mode = "CRD">(x) }"""
    after, _ = fitted(tmp_path, graph, "target [rank=4]\nillegal DepthToSpace", verify=True)
    orders = [node.attribute[0].ints for node in after.graph.node if node.op_type == "Transpose"]
    assert max(map(len, orders)) == highest_rank(after) == 4
