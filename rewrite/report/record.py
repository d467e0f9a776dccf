"""What a run did: the data that every view of a report is built from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from rewrite.dialects.base import Dialect
from rewrite.graph.model import Model
from rewrite.graph.nodes import Node
from rewrite.graph.snapshot import Snapshot
from rewrite.graph.tensor import SMALL, Tensor
from rewrite.language.evaluate.scope import Miss
from rewrite.report.beginning import Beginning
from rewrite.rewriting.log import Log


class ModelStats(NamedTuple):
    """A model's size and operator counts at one moment."""

    dialect: str
    opset: int | None
    operators: Counter[str]
    constant_bytes: int

    @classmethod
    def of(cls, model: Model) -> "ModelStats":
        constants = [*model.flow.constants(), *model.defaults.values()]
        size = sum(value.tensor.file_bytes for value in constants if value.tensor)
        return cls(model.format.dialect, model.format.opset, model.operator_counts(), size)


_NO_MODEL = ModelStats("", None, Counter(), 0)


def precision_record(dtype: str, kept: Mapping[Node, str]) -> dict[str, Any]:
    """What --precision has left in float32, by reason, the most common first."""
    by_reason = defaultdict(list)
    for node, reason in kept.items():
        by_reason[reason].append({"name": node.label, "op": node.op})
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    return {"type": dtype, "float32": [{"reason": reason, "nodes": nodes} for reason, nodes in groups]}


@dataclass(repr=False)
class RunRecord:
    """The log of a run, with the model's statistics before and after it."""

    model: str  # its file's name, if it has one
    sources: Sequence[str]  # the rule files and packs, as they were named
    before: ModelStats = _NO_MODEL
    after: ModelStats = _NO_MODEL
    loaded: Beginning = field(default_factory=Beginning)  # before options such as --outputs changed it
    prepared: Beginning = field(default_factory=Beginning)  # after them
    log: Log = field(default_factory=Log)
    result: Snapshot = field(default_factory=Snapshot)
    seconds: float = 0.0
    error: str | None = None  # why the run failed
    operand_names: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # by dialect and operator
    illegal: dict[Node, str] = field(default_factory=dict)  # the target's objection to each node that it had one to
    misses: dict[str, Sequence[tuple[Node | str, Miss]]] = field(default_factory=dict)  # of the rules that were watched
    notes: list[str] = field(default_factory=list)
    verification: dict[str, Any] | None = None
    firings_before_verifying: int = 0  # these are in both of the models that --verify compares
    precision: dict[str, Any] | None = None

    @property
    def original(self) -> Snapshot:
        return self.log.original or self.result

    def seal(self, model: Model, dialects: Mapping[str, Dialect]) -> None:
        """Take the model as the result. What the views print is read now, so that the record can outlive it."""
        self.after, self.result = ModelStats.of(model), Snapshot.of(model.graph)
        firings = self.log.firings
        nodes = [*self.result.operands, *(node for firing in firings for node in (*firing.removed, *firing.added))]
        for dialect, op in {(node.dialect, node.op) for node in nodes}:
            if dialect in dialects and (operator := dialects[dialect].operator(op)):
                self.operand_names[dialect, op] = list(operator.operands)
        reads = [*(node.inputs for node in nodes), *self.original.operands.values(), self.result.outputs]
        reads += [[*part] for firing in firings for part in (firing.replaced.values(), *firing.added_inputs)]
        tensors = [value.tensor for value in set().union(*reads) if value]
        tensors += [content for node in nodes for content in node.attributes.values() if type(content) is Tensor]
        for tensor in tensors:
            if tensor and tensor.nbytes <= SMALL:
                tensor.array()
        for decline in self.log.declines.values():  # these would keep the callers' frames alive
            decline.cause.__traceback__ = decline.cause.__context__ = decline.cause.__cause__ = None

    @cached_property
    def fired(self) -> Counter[str]:
        return Counter(map(attrgetter("name"), self.log.firings))

    @property
    def never_fired(self) -> list[str]:
        """The names of the user's own rules that did not fire."""
        own = [name for name, rule in self.log.rules.items() if rule and not rule.builtin]
        fired = {each.name for each in self.log.firings if each.rule and not each.rule.builtin} if own else ()
        return [name for name in own if name not in fired]
