"""Checks that a standard node has as many inputs and outputs as its operator allows."""

from collections.abc import Mapping
from functools import cache

from rewrite.dialects.onnx.package import onnx
from rewrite.dialects.onnx.schemas import Arity, is_runtime_operator, schema
from rewrite.errors import InputError
from rewrite.frontends.onnx.opsets import plain_domain


def check(node: onnx.NodeProto, inputs: list[str], outputs: list[str], opsets: Mapping[str, int]) -> None:
    """Raise InputError unless the node may have these inputs and outputs. Empty names count, as in ONNX Runtime."""
    domain = plain_domain(node.domain)
    opset = opsets.get(domain, 0)
    arities = _arities(domain, node.op_type, opset)
    if not arities or (_is_full(inputs, arities[0]) and _is_full(outputs, arities[1])):
        return
    for what, names, (least, most, required) in zip(("input", "output"), (inputs, outputs), arities):
        if not least <= len(names) <= most:
            allowed = least if least == most else f"at least {least}" if most > 1 << 30 else f"{least} to {most}"
            fault = f"has {len(names)} {what}{'s' * (len(names) != 1)}, and at opset {opset} it must have {allowed}"
        elif empty := [slot for slot in required if slot < len(names) and not names[slot]]:
            fault = f"leaves out {what} {empty[0]}, which at opset {opset} is not optional"
        else:
            continue
        label = node.name or next(filter(None, node.output), None)
        raise InputError(f"the {node.op_type} node {repr(label) if label else 'without a name'} {fault}")


def _is_full(names: list[str], arity: Arity) -> bool:
    """Whether these are the right number, and none is left out."""
    return arity.least <= len(names) <= arity.most and "" not in names


@cache
def _arities(domain: str, op: str, opset: int) -> tuple[Arity, ...]:
    """Those of the inputs and of the outputs, or nothing for an unknown operator."""
    if bytes in (type(domain), type(op)) or not 0 < opset < 1 << 31:
        return ()
    name = f"{domain}.{op}" if domain else op
    found = None if is_runtime_operator(name) else schema(name, opset)
    return found.arities if found else ()
