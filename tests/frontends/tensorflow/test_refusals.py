"""What a failed conversion says."""

import pytest
from graphdef_text import node, placeholder

import rewrite
from rewrite.errors import InputError


def causes(folder, *nodes):
    (folder / "in.pbtxt").write_text("\n".join(nodes))
    with pytest.raises(InputError) as raised:
        rewrite.apply(rewrite.load(folder / "in.pbtxt"), to="onnx")
    return [line.split(":")[0].strip() for line in str(raised.value).splitlines()[1:-1]]


def test_nodes_that_only_lack_a_rank_are_not_listed(tmp_path):
    below = [node("r", "Relu", "g"), node("b", "BiasAdd", "r", "x", data_format='s: "NCHW"'), node("y", "Lgamma", "b")]
    assert causes(tmp_path, placeholder("x", 2), node("g", "AcmeGate", "x"), *below) == ["AcmeGate", "Lgamma"]


def test_a_second_cause_downstream_is_listed(tmp_path):
    below = node("y", "MirrorPad", "g", "g", mode='s: "OTHER"')
    assert causes(tmp_path, placeholder("x", 2), node("g", "AcmeGate", "x"), below) == ["AcmeGate", "MirrorPad"]
