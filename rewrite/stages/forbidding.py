"""--forbid: failing if certain operators are left."""

from itertools import chain

from rewrite.dialects.onnx.schemas import split_name
from rewrite.errors import CheckFailed, InputError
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
    if left:
        lines = [f"  {node}" for node in left[:_NODES_SHOWN]]
        if len(left) > _NODES_SHOWN:
            lines.append(f"  and {len(left) - _NODES_SHOWN} more")
        raise CheckFailed("\n".join(["forbidden operators are left:", *lines]))
