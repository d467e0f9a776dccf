"""What the user could do to get more out of a run, or should know about its result."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import onnx

from rewrite.engine import Hooks
from rewrite.errors import RewriteError
from rewrite.graph.copy import copy_model
from rewrite.graph.interface import Interface
from rewrite.pipeline import Pipeline
from rewrite.report.text import counted

_NEEDS_OPSET = re.compile(r"(\S+) needs opset (\d+), and the model has opset \d+")
_TRIAL_FIRINGS = 8
_OPEN_ENDED = 2**31 - 1  # the last version of a kernel that has no successor yet


def advise(pipeline: Pipeline, old_opset: int | None) -> Iterator[str]:
    """After the pipeline has run."""
    model = pipeline.model
    if not pipeline.log.rules and not model.notes:
        yield f"None of these rules is for the dialect {model.format.dialect}."
    reasons = [(node, decline.reason) for (_, node), decline in pipeline.log.declines.items() if node.graph]
    if too_large := {node for node, reason in reasons if "--max-growth" in reason}:
        yield f"{counted(len(too_large), 'node')} would be rewritten with more room for constants; see --max-growth."
    yield from _higher_opsets({reason for _, reason in reasons})
    if any(value.readers for value in model.defaults) and _freezing_helps(pipeline):
        yield (
            f"{counted(len(model.defaults), 'initializer')} can be overridden by a caller, which blocks rules;"
            " --freeze-initializers makes them constants."
        )
    opset = pipeline.options.opset
    if opset and old_opset and opset > old_opset and (lost := _lost_kernels(model.operator_counts(), old_opset, opset)):
        yield f"ONNX Runtime runs {', '.join(lost)} at opset {old_opset}, but has no kernel at opset {opset}."


def _higher_opsets(reasons: Iterable[str]) -> Iterator[str]:
    needs = defaultdict(set)
    for found in filter(None, map(_NEEDS_OPSET.fullmatch, reasons)):
        needs[int(found[2])].add(found[1])
    if needs:
        operators = ", ".join(f"{op} needs {opset}" for opset in sorted(needs) for op in sorted(needs[opset]))
        yield f"--opset {max(needs)} would fuse more ({operators})."


def _freezing_helps(done: Pipeline) -> bool:
    """Found by trying it on a copy, for a few firings."""
    twin = copy_model(done.model)
    weights = set(twin.defaults.values())
    options = replace(done.options, interface=Interface(freeze_initializers=True), opset=None, keep=())
    try:
        trial = Pipeline(twin, done.book.sources, options, Hooks(most_firings=_TRIAL_FIRINGS))
        trial.prepare()
        trial.rewrite()
    except RewriteError:
        return False
    return any(weights.intersection(node.inputs) for firing in trial.log.firings for node in firing.removed)


def _lost_kernels(operators: Iterable[str], old_opset: int, new_opset: int) -> list[str]:
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    versions = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            versions[kernel.op_name].append(kernel.version_range)

    def runs(op: str, opset: int) -> bool:
        if not op.isascii() or not onnx.defs.has(op, opset):
            return False
        schema = onnx.defs.get_schema(op, opset)
        since = schema.since_version
        has_body = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        return has_body or any(first == since or first < since <= last < _OPEN_ENDED for first, last in versions[op])

    return sorted(op for op in operators if runs(op, old_opset) and not runs(op, new_opset))
