"""--forbid: failing if certain operators are left."""

from itertools import chain

from rewrite.dialects.onnx.schemas import split_name
from rewrite.errors import CheckFailed, InputError
from rewrite.frontends.onnx.body_outputs import implied_copies
from rewrite.stages.runner import Runner
from rewrite.support.text import suggestion

_NODES_SHOWN = 50


def require_none_forbidden(runner: Runner) -> None:
    forbidden = set(runner.options.forbid)
    if not forbidden:
        return
    left = [node for node in runner.model.graph.walk() if forbidden & {node.op, split_name(node.op)[1]}]
    met = {node.op for node in chain(left, *(firing.removed for firing in runner.engine.log.firings))}
    known = {*met, *chain(*(dialect.operator_names() for dialect in runner.rulebook.dialects.values()))}
    for op in sorted(forbidden - known - {split_name(name)[1] for name in known}):
        if hint := suggestion(op, known):
            raise InputError(f"--forbid names the unknown operator {op}{hint}")
    lines = [f"  {node}" for node in left]
    lines += [f"  {copy.op} in {owner}" for owner, copy in implied_copies(runner.model.graph) if copy.op in forbidden]
    if lines:
        if len(lines) > _NODES_SHOWN:
            lines[_NODES_SHOWN:] = [f"  and {len(lines) - _NODES_SHOWN} more"]
        raise CheckFailed("\n".join(["forbidden operators are left:", *lines]))
