"""Rule files as wholes: how people save them, `use`, `then`, dialect lines, declarations and users' functions."""

import onnx
import pytest
from onnx import numpy_helper
from support import assert_same_results, command_line, op_counts, parse, rewritten, write_rules

import rewrite
from rewrite.errors import CheckFailed, InputError
from rewrite.language.load import LIBRARY

MODEL = parse("(float[N,4] x) => (float[N,4] y) { n = Neg(x) r = Relu(n) y = Abs(r) }")
CLEAN = "# Drops an Abs.\nrule drop_abs:\n    Abs(y: Relu(_))\n    => y\n"

SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "no final newline": CLEAN.strip().encode(),
    "comment without a newline": f"{CLEAN}# the end".encode(),
    "accents": CLEAN.replace("Drops", "Enl\u00e8ve").replace("y", "r\u00e9sultat").replace("drop", "\u00f4te").encode(),
    "pasted spaces": CLEAN.replace(" ", "\u00a0").encode(),
}


def ops(model, *rules, **options):
    after, _ = rewritten(model, *rules, **options)
    assert_same_results(model, after)
    return op_counts(after)


@pytest.mark.parametrize("way", SAVED)
def test_as_people_save_them(tmp_path, way):
    path = tmp_path / "My r\u00e8gles.RULES"
    path.write_bytes(SAVED[way])
    assert ops(MODEL, path) == ops(MODEL, write_rules(tmp_path, f'use "{path.name}"')) == {"Neg": 1, "Relu": 1}


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_named(tmp_path, encoding):
    path = tmp_path / "my.rules"
    path.write_bytes(f"# \u00e9\n{CLEAN}".encode(encoding))
    with pytest.raises(InputError, match="save the file as UTF-8"):
        rewritten(MODEL, path)


def test_the_caret_allows_for_tabs_and_crlf(tmp_path):
    path = tmp_path / "my.rules"
    path.write_bytes(b"rule r:\r\n\tRleu(x) => x\r\n")
    with pytest.raises(InputError) as caught:
        rewritten(MODEL, path)
    assert str(caught.value).splitlines()[1:] == ["    2 |     Rleu(x) => x", "      |     ^^^^"]


def test_earlier_rules_have_priority(tmp_path):
    assert "Mul" in ops(MODEL, write_rules(tmp_path, "Neg(x) => Mul(x, -1)\nNeg(x) => Sub(0, x)"))


def test_then_waits_for_a_fixpoint(tmp_path):
    rules = "Relu(Neg(x)) => Neg(Min(x, 0))\n{}\nNeg(x) => Sub(0, x)"
    assert "Relu" in ops(MODEL, write_rules(tmp_path, rules.format("")))
    assert "Relu" not in ops(MODEL, write_rules(tmp_path, rules.format("then")))


def test_a_used_file_gives_rules_and_definitions(tmp_path):
    (tmp_path / "shared").mkdir()
    write_rules(tmp_path / "shared", f"define Minus(x) = Sub(0, x)\n{CLEAN}", "pieces.rules")
    rules = write_rules(tmp_path, 'use "shared/pieces.rules"\nNeg(x) => Minus(x)')
    assert ops(MODEL, rules) == {"Sub": 1, "Relu": 1}


def test_steps_and_packs_run_only_when_used(tmp_path):
    model = parse("(float[2] x) => (float[2] y) <float c = {2}> { n = Neg(c) i = Identity(x) y = Mul(i, n) }")
    assert ops(model, write_rules(tmp_path, CLEAN)) == {"Neg": 1, "Identity": 1, "Mul": 1}
    assert ops(model, write_rules(tmp_path, "use fold")) == {"Identity": 1, "Mul": 1}
    assert ops(model, write_rules(tmp_path, "use optimize")) == {"Mul": 1}


def test_other_dialects_are_passed_over(tmp_path):
    rules = write_rules(
        tmp_path, f"dialect tf\nNeg(x) => x\ndialect caffe to onnx\nReLU(x) => x\ndialect onnx\n{CLEAN}"
    )
    assert ops(MODEL, rules) == {"Neg": 1, "Relu": 1}


def test_rules_that_loop_are_named(tmp_path):
    with pytest.raises(CheckFailed, match=r"(there, back|back, there) undo"):
        rewritten(MODEL, write_rules(tmp_path, "rule there: Neg(x) => Mul(x, -1)\nrule back: Mul(x, -1) => Neg(x)"))


def test_a_declared_operator_is_written_with_its_domain_and_types(tmp_path):
    rules = (
        "op com.acme.Gate(x, gain=1.0, taps=[0]) [version=3] -> like(x)\nRelu(x) => com.acme.Gate(x, gain=2, taps=[1])"
    )
    after, _ = rewritten(MODEL, write_rules(tmp_path, rules))
    assert ("com.acme", 3) in [(entry.domain, entry.version) for entry in after.opset_import]
    assert list(after.graph.node[1].attribute) == [*map(onnx.helper.make_attribute, ["gain", "taps"], [2.0, [1]])]


SCALED = parse("(float[N,2] x) => (float[N,2] y) <float[2] c = {2, 4}> { y = Div(x, c) }")
FUNCTIONS = """
import rewrite

@rewrite.function
def reciprocal(array, numerator=2):
    array[...] = numerator / array
    return array

def hidden(array):
    return array
"""


def test_own_functions(tmp_path):
    module = write_rules(tmp_path, FUNCTIONS, "my.py")
    rules = write_rules(
        tmp_path, "Div(x, c: const) if is_float(x) => Mul(x, reciprocal(c, numerator=1)) fires Div(input([2]), [2, 4])"
    )
    assert ops(SCALED, rules, functions=module) == {"Mul": 1}
    assert command_line("test", rules, "--functions", module).returncode == 0
    with pytest.raises(InputError, match="unknown function hidden"):
        rewritten(SCALED, write_rules(tmp_path, "Div(x, c) => Mul(x, hidden(c))"), functions=module)


def test_an_own_function_with_a_built_in_name_leaves_the_packs_alone():
    @rewrite.function
    def sqrt(array):
        return array

    constants = "float[1,1,1] w = {1}, float[1] one = {1}, float[1] zero = {0}, float[1] four = {4}"
    nodes = "c = Conv(x, w)  y = BatchNormalization<epsilon = 0.0>(c, one, zero, zero, four)"
    model = rewrite.load(parse(f"(float[1,1,3] x) => (float[1,1,3] y) <{constants}> {{ {nodes} }}"))
    rewrite.apply(model, functions=sqrt)
    graph = model.to_proto().graph
    (conv,), stored = graph.node, {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    assert stored[conv.input[1]].item() == 0.5


def test_an_own_function_that_raises_is_named(tmp_path):
    @rewrite.function
    def broken(array):
        raise KeyError("scale")

    with pytest.raises(InputError, match="the function broken raised KeyError"):
        rewritten(SCALED, write_rules(tmp_path, "Div(x, c) if broken(c) => x"), functions=broken)


@pytest.mark.parametrize("word", ["else", "repeat"])
def test_a_word_of_the_language_may_label_a_root(tmp_path, word):
    rules = f"pattern Positive(x) = Relu(x) if is_float(x)\n{word}: Abs(y: Positive(_)) if is_float({word}) => y"
    assert ops(MODEL, write_rules(tmp_path, rules)) == {"Neg": 1, "Relu": 1}


def test_an_own_function_wins_over_one_of_the_dialect(tmp_path):
    @rewrite.function
    def opset():
        return -1

    assert "Mul" in ops(MODEL, write_rules(tmp_path, "Neg(x) => Mul(x, opset())"), functions=opset)


def test_a_later_use_leaves_a_files_own_definition(tmp_path):
    write_rules(tmp_path, "define Minus(x) = Mul(x, -1)", "pieces.rules")
    rules = write_rules(tmp_path, 'define Minus(x) = Sub(0, x)\nNeg(x) => Minus(x)\nuse "pieces.rules"')
    assert ops(MODEL, rules) == {"Sub": 1, "Relu": 1, "Abs": 1}


def test_a_link_to_a_library_file_uses_the_librarys_files(tmp_path):
    write_rules(tmp_path, "rule mine [unchecked]: Neg(x) => x", "patterns.rules")
    (tmp_path / "link.rules").symlink_to(LIBRARY / "onnx/noops.rules")
    assert ops(MODEL, tmp_path / "link.rules") == {"Neg": 1, "Relu": 1, "Abs": 1}


@pytest.mark.parametrize("name", ["fold", "drop_identity"])
def test_an_own_rule_with_a_built_in_name_is_reported_as_never_fired(tmp_path, name):
    model = parse("(float[2] x) => (float[2] y) <float c = {2}> { n = Neg(c) i = Identity(x) y = Mul(i, n) }")
    _, report = rewritten(model, write_rules(tmp_path, f"rule {name}: Abs(y: Relu(_)) => y"), "optimize")
    assert report.never_fired == [name]
