"""What rules and passes change a model through: each edit is committed, logged, and followed up in the worklist."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any

from rewrite.dialects.base import Dialect
from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.snapshot import Snapshot
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit, plan_replacement
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.log import BUILT_IN, Decline, Firing, Log, Verdict
from rewrite.rewriting.worklist import Worklist


class Stopped(Exception):
    """The run has made as many firings as it was allowed."""


@dataclass(eq=False, repr=False)
class Hooks:
    # Before a rule fires, with the names that it bound. It may raise CheckFailed or Declined.
    check: Callable[[Rule, Edit, Mapping[str, Any]], Verdict] | None = None
    on_visit: Callable[[Node, Phase], None] | None = None
    on_edit: Callable[[int, Edit], None] | None = None  # before each, with its index in the log
    on_illegal: Callable[[Node, str], None] | None = None  # with the objection, before the search for a way out
    on_firing: Callable[[int], None] | None = None  # after each, with the number so far
    most_firings: float = inf


class Rewriter:
    def __init__(self, editor: Editor, hooks: Hooks) -> None:
        self.editor, self.model, self.hooks = editor, editor.model, hooks
        self.log, self.worklist = Log(), Worklist()
        self.operators_present: set[str] = set()  # a superset of those in the graph
        self.vet: Callable[[Edit], None] = lambda edit: None  # raises Declined for an edit that must not be made

    @contextmanager
    def vetting(self, vet: Callable[[Edit], None]) -> Iterator[None]:
        """Let this function decline the edits of rules and passes for a while."""
        previous, self.vet = self.vet, vet
        try:
            yield
        finally:
            self.vet = previous

    def fire(self, rule: Rule, edit: Edit, names: Mapping[str, Any]) -> None:
        """Check a rule's edit and carry it out. `names` are what the rule bound. The check may raise Declined."""
        if "unchecked" in rule.tags:
            edit = edit._replace(changes_results=True)
        verdict = self.hooks.check(rule, edit, names) if self.hooks.check else BUILT_IN
        for built in edit.built:
            built.origin, built.built_by = edit.root.origin, rule.text
        self.commit(rule.name, edit, rule, verdict)

    def commit(self, name: str, edit: Edit, rule: Rule | None = None, verdict: Verdict = BUILT_IN) -> Firing:
        """Carry out an edit as a firing of the rule or pass with this name."""
        self._begin_firing()
        if self.hooks.on_edit:
            self.hooks.on_edit(len(self.log.firings), edit)
        place = edit.root.label
        removed, touched = self.editor.commit(edit)
        added = [part for node in edit.built for part in (*node.inner_nodes(), node)]
        self.operators_present.update(node.op for node in added)
        self.log.declines.pop((name, edit.root), None)
        inputs = [tuple(node.inputs) for node in added]
        firing = Firing(name, rule, place, removed, added, inputs, edit.replaced, verdict, edit.matched)
        return self._record(firing, touched)

    def merge_constant(self, name: str, duplicate: Value, kept: Value) -> None:
        """Replace a constant by an equal one, as a firing of the pass with this name."""
        self._begin_firing()
        readers = self.editor.merge_constant(duplicate, kept)
        self._record(Firing(name, None, str(duplicate), (), (), (), {duplicate: kept}, BUILT_IN), readers)

    def decline(self, name: str, rule: Rule | None, node: Node, cause: Declined) -> None:
        cause.__traceback__ = cause.__context__ = None  # they would keep the abandoned nodes and tensors alive
        self.log.declines[name, node] = Decline(name, rule, node.label, cause)

    def _begin_firing(self) -> None:
        if len(self.log.firings) >= self.hooks.most_firings:
            raise Stopped
        if self.log.original is None:
            self.log.original = Snapshot.of(self.model.graph)

    def _record(self, firing: Firing, touched: Sequence[Node]) -> Firing:
        self.log.firings.append(firing)
        self.worklist.mark_dirty(touched)
        if self.hooks.on_firing:
            self.hooks.on_firing(len(self.log.firings))
        return firing


class Pass:
    """A rewrite in Python, for what a rule cannot say. Its docstring is its entry in the manual."""

    name: str  # what `use` and `--skip` call it
    changes_types = False  # set by a `start` after which any rule may match anywhere

    def __init__(self, rewriter: Rewriter, source: Dialect, target: Dialect) -> None:
        self.rewriter, self.editor, self.model = rewriter, rewriter.editor, rewriter.model
        self.dialect, self.target = source, target

    @property
    def visits(self) -> bool:
        return type(self).visit is not Pass.visit

    def start(self) -> None:
        """Run once, before the first of a series of phases that have this pass."""

    def visit(self, node: Node) -> bool:
        """Run at a node before the rules are tried there. Return whether the node was replaced."""
        return False

    def finish(self) -> None:
        """Run whenever the worklist is empty."""

    def replace(
        self,
        root: Node,
        replacements: Mapping[Value, Value],
        *,
        may_grow: bool = False,
        also_built: Sequence[Node] = (),
        deleted: Collection[Node] = (),
    ) -> Firing | None:
        """Plan a replacement and commit it. Return None, with the graph as it was, if it is declined or idle."""
        try:
            edit = plan_replacement(self.model, self.target, root, replacements, also_built=also_built)
            if edit and not may_grow:
                self.editor.budget.check(edit)
            if edit:
                self.rewriter.vet(edit)
        except Declined as cause:
            self.decline(root, cause)
            return None
        if deleted:
            edit = (edit or Edit(root))._replace(deleted=deleted)
        return edit and self.commit(edit)

    def commit(self, edit: Edit) -> Firing:
        return self.rewriter.commit(self.name, edit)

    def decline(self, node: Node, cause: Declined) -> None:
        self.rewriter.decline(self.name, None, node, cause)
