"""Caffe2 nets keep what no operator reads, and their floats may be encoded in any valid way."""

import numpy as np
import pytest
from support import field

import rewrite
from rewrite.frontends.caffe2.nets import Argument, NetDef, OperatorDef


def net(folder, **more):
    steps = [{"type": "Copy", "input": ["x"], "output": ["a"]}, {"type": "Add", "input": ["a", "w"], "output": ["y"]}]
    (folder / "net.pb").write_bytes(NetDef(name="n", op=steps, external_output=["y"], **more).SerializeToString())
    return folder / "net.pb", folder / "init.pb"


def test_unread_fills_and_inputs_survive_a_rewrite(tmp_path):
    files = net(tmp_path, external_input=["spare", "x", "w", "mean"])
    arguments = [{"name": "shape", "ints": [2]}, {"name": "values", "floats": [1, 2]}]
    fills = [{"type": "GivenTensorFill", "output": [name], "arg": arguments} for name in ("w", "mean")]
    files[1].write_bytes(NetDef(name="i", op=fills).SerializeToString())
    rewrite.apply(rewrite.load(*files), output=tmp_path / "out.pb")
    predict, init = (NetDef.FromString((tmp_path / name).read_bytes()) for name in ("out.pb", "out.init.pb"))
    assert (len(predict.op), predict.external_input) == (1, ["spare", "x", "w", "mean"])
    assert [op.output[0] for op in init.op] == ["w", "mean"]


@pytest.mark.parametrize("packed", [2, 7, 400])
def test_unpacked_floats_may_be_followed_by_packed_ones(tmp_path, packed):
    files, numbers = net(tmp_path, external_input=["x", "w"]), np.arange(1000, dtype=np.float32)
    values = Argument(name="values").SerializeToString()
    values += b"".join(b"\x2d" + number.tobytes() for number in numbers[:-packed]) + field(
        5, numbers[-packed:].tobytes()
    )
    fill = OperatorDef(type="GivenTensorFill", output=["w"], arg=[{"name": "shape", "ints": [1000]}])
    files[1].write_bytes(field(2, fill.SerializeToString() + field(5, values)))
    result = rewrite.run(rewrite.load(*files), {"x": numbers}, input_shape={"x": [1000]})
    np.testing.assert_array_equal(result["y"], 2 * numbers)
