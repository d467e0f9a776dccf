"""Checks that a standard node has as many inputs and outputs as its operator allows."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import onnx

from rewrite.errors import InputError

_SINGLE = onnx.defs.OpSchema.FormalParameterOption.Single


class _Arity(NamedTuple):
    least: int
    most: int
    required: list[int]  # the slots that may not be left empty

    def is_full(self, names: list[str]) -> bool:
        """Whether these are the right number, and none is left out."""
        return self.least <= len(names) <= self.most and "" not in names


def versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """The version of each imported domain. The standard one is ""."""
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


def check(node: onnx.NodeProto, inputs: list[str], outputs: list[str], opsets: Mapping[str, int]) -> None:
    """Raise InputError unless the node may have these inputs and outputs. Empty names count, as in ONNX Runtime."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    opset = opsets.get(domain, 0)
    arities = _arities(domain, node.op_type, opset)
    if not arities or (arities[0].is_full(inputs) and arities[1].is_full(outputs)):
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


@cache
def _arities(domain: str, op: str, opset: int) -> tuple[_Arity, ...]:
    """Those of the inputs and of the outputs, or nothing for an unknown operator."""
    if bytes in (type(domain), type(op)) or not 0 < opset < 1 << 31 or not onnx.defs.has(op, opset, domain):
        return ()
    found = onnx.defs.get_schema(op, opset, domain)
    sides = (found.min_input, found.max_input, found.inputs), (found.min_output, found.max_output, found.outputs)
    return tuple(
        _Arity(least, most, [slot for slot, formal in enumerate(formals) if formal.option == _SINGLE])
        for least, most, formals in sides
    )
