"""Where ONNX Runtime loses strings: its Gather copies only the first of each row, and its Loop moves them."""

import numpy as np
import pytest
from support import assert_close, parse, rewritten, run, session

from rewrite.errors import CheckFailed

WORDS = np.array([f"w{i}" for i in range(192)], object).reshape(2, 2, 3, 16)
NUMBERS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {99}, int64 last = {-1},
    int64[2, 1] places = {1, 0}, int64[4] twice = {1, 2, 1, 1}, int64[5] wide = {2, 2, 2, 3, 16},
    int64[4] joined = {2, 4, 3, 16}"""
# Each graph, with the operators that it is to do without.
GRAPHS = {
    "one slice": ("s = Slice(x, one, two, one) y = Squeeze(s, one)", ()),
    "roll": ("a = Slice(x, one, end, two) b = Slice(x, zero, one, two) y = Concat<axis=2>(a, b)", ()),
    "repeat": ("u = Unsqueeze(x, two) e = Expand(u, wide) y = Reshape(e, joined)", ()),
    "moved axis": ("t = Transpose<perm=[2, 0, 1, 3]>(x) y = GatherND(t, places)", ()),
    "unbind": ("s = SplitToSequence<axis=1, keepdims=0>(x) y = SequenceAt(s, last)", ()),
    "Slice": ("y = Slice(x, zero, end, one, two)", ("Slice",)),
    "Tile": ("y = Tile(x, twice)", ("Tile",)),
    "ScatterND": ("y = ScatterND(x, places, x)", ("ScatterND",)),
}


def model_of(nodes, shape="?, ?, ?, ?"):
    return parse(f"(string[2, 2, 3, 16] x, int64[2, 1] given) => (string[{shape}] y) <{NUMBERS}> {{ {nodes} }}")


@pytest.mark.parametrize("name", GRAPHS)
def test_rows_of_strings_stay_whole(name):
    nodes, without = GRAPHS[name]
    model = model_of(nodes, "?, ?, ?") if name in ("one slice", "unbind") else model_of(nodes)
    feeds = {"x": WORDS, "given": np.int64([[1], [0]])}
    result, _ = rewritten(model, without=list(without))
    assert_close(run(model, feeds), run(result, feeds))


@pytest.mark.parametrize(("op", "operands"), [("GatherND", "x, given"), ("ScatterND", "x, given, x")])
def test_a_gather_of_rows_is_no_way_out(op, operands):
    with pytest.raises(CheckFailed, match="can_gather"):
        rewritten(model_of(f"y = {op}({operands})"), without=[op])


@pytest.mark.parametrize("opset", [8, 17])
@pytest.mark.parametrize("rules", ["optimize", "cse"])
@pytest.mark.parametrize(
    "nodes",
    [
        'k = Constant<value = string[1] {"a"}>()  s = Identity(k)',
        's = Constant<value = string[1] {"a"}>()',
        "s = Transpose(x)",
        "s = Transpose(state)",
    ],
)
def test_a_loop_collects_copies_of_strings(nodes, rules, opset):
    body = f"""body (int64 i, bool c, string[1] state) => (bool d, string[1] next, string[1] s) {{
        d = Identity(c)  next = Identity(state)  {nodes} }}"""
    model = parse(f'(int64 n, string[1] x) => (string[?, 1] y) {{ last, y = Loop(n, "", x) <body = {body}> }}', opset)
    loaded = session(rewritten(model, rules)[0])
    for _ in range(2):
        assert loaded.run(None, {"n": np.array(3), "x": np.array(["a"], object)})[0].tolist() == [["a"]] * 3


@pytest.mark.parametrize("shape", [[], [2, 3], [1, 2, 3]])
def test_a_loop_collects_strings_of_any_rank_twice_over(shape):
    words = np.array(list("abcdef"[: np.prod(shape, dtype=int)]), object).reshape(shape)
    sizes = ", ".join(map(str, shape))
    one, stacked = f"string[{sizes}]" if shape else "string", f"string[{', '.join(map(str, ['?', *shape]))}]"
    body = f"b (int64 i, bool c) => (bool d, {one} s, {one} t) {{ d = Identity(c)  s = Identity(x)  t = Identity(x) }}"
    model = parse(f'(int64 n, {one} x) => ({stacked} y, {stacked} z) {{ y, z = Loop(n, "") <body = {body}> }}')
    once, _ = rewritten(model)
    for result in (once, rewritten(once)[0]):
        found = session(result).run(None, {"n": np.array(3), "x": words})
        assert [each.tolist() for each in found] == [[words.tolist()] * 3] * 2


def test_a_body_need_not_declare_that_it_gives_strings():
    body = "b (int64 i, bool c) => (bool d, s) { d = Identity(c)  t = Transpose(x)  s = Transpose(t) }"
    model = parse(f'(int64 n, string[2] x) => (string[?, 2] y) {{ y = Loop(n, "") <body = {body}> }}')
    feeds = {"n": np.array(3), "x": np.array(["a", "b"], object)}
    assert run(rewritten(model)[0], feeds)[0].tolist() == [["a", "b"]] * 3
