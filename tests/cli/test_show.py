"""`rewrite show` prints lines that are patterns."""

import onnx
import pytest
from click.testing import CliRunner
from support import parse, rewritten, write_rules

import rewrite
from rewrite.cli import commands

BLOCK = """(float[N, 2, H, 8] image) => (float[N, 1, ?, 4] y)
    <float[1, 2, 1, 1] kernel = {1, 2}, float half = {0.5}> {
        features = Conv<strides=[1, 2], group=1, kernel_shape=[1, 1]>(image, kernel)
        a = Mul(features, half)
        b = Relu(a)
        y = LeakyRelu<alpha=0.1>(b)
    }"""

AWKWARD = """(float[2, 6, 4, 4] X, int64[3] pi) => (float[?, ?, ?, ?] y, int64[?, ?, ?, ?] order, float[?] filled)
    <float high = {0.1}, float[4] scales = {1, 1, 1.5, 2}, int64[1] k = {2}, int64[1] end = {9223372036854775807},
     int64[1] last = {-1}, float low = {-inf}, float[1, 1] square = {3}, bool[1] flag = {1}, float16 tiny = {11878},
     float[1] odd = {nan}> {
        rule = Clip(X, , high)
        Const = Resize<mode="linear", cubic_coeff_a=-0.6>(rule, , scales)
        p, q, r = Split<axis=-3>(Const)
        same = Add(p, p)
        shifted = Add(same, square)
        floored = Max(shifted, low, q, odd)
        top, order = TopK<largest=0>(r, k)
        cut = Slice(floored, k, end, last)
        narrow = Cast<to=10>(cut)
        scaled = Mul(narrow, tiny)
        wide = Cast<to=1>(scaled)
        chosen = Where(flag, wide, high)
        mean = ReduceMean<axes=[-1]>(chosen)
        dropped, unread = Dropout(mean)
        turned = Transpose<perm=[0, 1, 3, 2]>(dropped)
        y = Einsum<equation="abcd->abdc">(turned)
        filled = ConstantOfShape<value=float[1] {0.3}>(pi)
    }"""


@pytest.fixture
def show(tmp_path):
    def lines(model, *words):
        onnx.save(model, tmp_path / "in.onnx")
        done = CliRunner().invoke(commands, ["show", str(tmp_path / "in.onnx"), *words], catch_exceptions=False)
        return [" ".join(line.split()) for line in done.output.splitlines()]

    return lines


def test_it_gives_the_interface_the_counts_and_a_line_for_each_node(show):
    assert show(parse(BLOCK)) == [
        "# onnx at opset 17: 4 nodes, 12 B of constants",
        "# input image: float32[N, 2, H, 8]",
        "# output y: float32[N, 1, H, 4]",
        "#",
        *("# 1 Conv", "# 1 Mul", "# 1 Relu", "# 1 LeakyRelu"),
        "",
        "features: Conv(image, kernel: const, strides=[1, 2]) # float32[N, 1, H, 4]; kernel: float32[1, 2, 1, 1]",
        "a: Mul(features, 0.5) # float32[N, 1, H, 4]",
        "b: Relu(a) # float32[N, 1, H, 4]",
        "y: LeakyRelu(b, alpha=0.1) # float32[N, 1, H, 4]",
    ]


@pytest.mark.parametrize("opset", [13, 17])
def test_each_line_is_a_pattern_that_matches_its_node(show, tmp_path, opset):
    model = parse(AWKWARD, opset)
    lines = [line for line in show(model) if line and not line.startswith("#")]
    assert len(lines) == len(model.graph.node)
    # Each rule gives a result that is declined, which logs the match and leaves the graph for the others.
    rules = "\n".join(f"rule line_{n}: {line}\n=> *[1 / 0]" for n, line in enumerate(lines))
    declines = rewritten(model, write_rules(tmp_path, rules))[1].log.declines.values()
    matches = {(decline.name, decline.place) for decline in declines}
    assert matches >= {(f"line_{n}", node.output[0]) for n, node in enumerate(model.graph.node)}


def test_lines_nest_into_a_larger_pattern(show, tmp_path):
    inner, outer = (line.partition(" #")[0] for line in show(parse(BLOCK))[-3:-1])
    rule = f"{outer.replace('(a)', f'({inner})')} => Mul(Relu(features), 0.5)"
    assert rewritten(parse(BLOCK), write_rules(tmp_path, rule))[1].fired == {"my.rules:1": 1}


def test_around_takes_any_of_a_node_s_names(show):
    model = parse(BLOCK)
    model.graph.node[1].name = "/block/scale"
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = "Scaled\nvalue"
    for name in ("/block/scale", "Scaled\nvalue", "mul"):
        lines = show(model, "--around", name, "--depth", "1")
        assert [line.partition(":")[0] for line in lines] == ["features", "mul", "b"]
    assert lines[1].endswith(r"""'Scaled\nvalue'; node "/block/scale" """.strip())
    with pytest.raises(rewrite.InputError, match="did you mean features"):
        show(model, "--around", "feature")


def test_bodies_follow_their_node(show):
    graph = """(bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(x) }, else_branch = e () => (float[2] q) { q = Abs(x) }>
    }"""
    assert show(parse(graph))[-5:] == [
        "y: If(c) # float32[2]",
        "# then_branch() gives p",
        "p: Neg(x) # float32[2]",
        "# else_branch() gives q",
        "q: Abs(x) # float32[2]",
    ]
