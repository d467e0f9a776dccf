"""Which of ONNX Runtime's own operators the targets of a run ask for."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rewrite.dialects.onnx.schemas import first_opset, is_runtime_operator
from rewrite.graph.nodes import Node
from rewrite.language.description import Description, Usage
from rewrite.language.rule import Rule

FUSIONS = "onnx/onnxruntime.rules"


@dataclass
class Invitations:
    """The constraint on fusions: a `legal` statement must name the new node. `legal _` only tolerates it."""

    usages: dict[str, list[Usage]] = field(default_factory=dict)  # by operator

    def __bool__(self) -> bool:
        return bool(self.usages)

    def add(self, description: Description) -> None:
        for op in filter(is_runtime_operator, description.legal):
            self.usages.setdefault(op, []).extend(description.legal[op])

    def objection(self, node: Node) -> str | None:
        if is_runtime_operator(node.op) and not any(usage.covers(node) for usage in self.usages.get(node.op, ())):
            return "no `legal` statement names this use of it"
        return None

    def opset_needed(self, fusions: Iterable[Rule]) -> int:
        """The first opset that has the standard operators from which the invited ones are fused.

        A rule counts if its own text names an invited operator.
        """
        wanted = (rule for rule in fusions if not rule.text.names_in().isdisjoint(self.usages))
        roots = ([op for op in rule.root_operators if "." not in op] for rule in wanted)
        return max((min(map(first_opset, ops), default=0) for ops in roots), default=0)
