"""Conversion between constants and the fill operators that produce them."""

from math import prod
from typing import Any

import numpy as np

from rewrite.dialects.caffe2.operators import GIVEN_FILLS
from rewrite.errors import InputError
from rewrite.frontends.blobs import filled
from rewrite.frontends.caffe2.arguments import read_attributes
from rewrite.frontends.caffe2.nets import Nets, OperatorDef
from rewrite.frontends.wire import LARGE
from rewrite.graph.tensor import Tensor, is_float
from rewrite.support import limits

_GIVEN = {op: dtype for dtype, op in GIVEN_FILLS.items()}


def constant_of(op: Any, nets: Nets) -> Tensor | None:
    """The constant that a plain fill operator produces, or None for any other operator."""
    if op.input or op.control_input or len(op.output) != 1:
        return None
    what = f"the fill of {op.output[0]}"
    if op.type == "ConstantFill":
        attributes = read_attributes(op)
        if attributes.keys() - {"value", "dtype", "shape"}:
            return None
        with np.errstate(all="ignore"):
            number = np.array(attributes.get("value", 0)).astype(attributes.get("dtype", "float32"))
        return filled(number, attributes.get("shape", ()), what)
    arguments = {arg.name: arg for arg in op.arg}
    if op.type not in _GIVEN or arguments.keys() - {"shape", "values"}:
        return None
    dtype, shape = _GIVEN[op.type], tuple(arguments["shape"].ints) if "shape" in arguments else ()
    flat = nets.large_floats(op)
    if flat is None:
        numbers = getattr(arguments.get("values"), "floats" if is_float(dtype) else "ints", ())
        flat = Tensor.of(np.array(numbers).astype(dtype))
    too_long = len(shape) > limits.RANK or prod(filter(None, shape)) > max(flat.shape[0], limits.EXPANDED_BYTES)
    if too_long or min(shape, default=0) < 0 or prod(shape) != flat.shape[0]:
        raise InputError(f"{what} has {flat.shape[0]} values, which do not fit its shape")
    return flat.reshaped(shape) if flat.nbytes >= LARGE else Tensor.of(flat.array().reshape(shape))


def fill_for(tensor: Tensor, name: str, nets: Nets) -> Any:
    """An operator that fills the named blob with this tensor."""
    if tensor.dtype not in GIVEN_FILLS:
        raise InputError(f"Caffe2 has no fill for {name}, a constant of type {tensor.dtype}")
    op = OperatorDef(type=GIVEN_FILLS[tensor.dtype], output=[name], arg=[{"name": "shape", "ints": tensor.shape}])
    if tensor.dtype == "float32" and tensor.nbytes >= LARGE:
        nets.attach_floats(op, tensor)
    elif is_float(tensor.dtype):
        op.arg.add(name="values", floats=tensor.array().ravel().tolist())
    else:
        op.arg.add(name="values", ints=tensor.array().ravel().astype(np.int64).tolist())
    return op
