"""Firing the rules whose left side is `input(...)` or `output(...)`. They change what the model takes and gives."""

from collections import Counter
from collections.abc import Sequence

from rewrite.errors import Declined
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.language.evaluate.interface import NewOutput
from rewrite.language.evaluate.scope import Attempt, Scope
from rewrite.language.load import Phase
from rewrite.language.rule import Rule
from rewrite.language.syntax import tree as s
from rewrite.rewriting.edit import Edit, Update, plan_replacement
from rewrite.rewriting.log import Verdict
from rewrite.rewriting.rewriter import Rewriter

_VERDICT = Verdict(False, "it changes the interface")


def change_interface(rewriter: Rewriter, rows: Sequence[Rule]) -> bool:
    """Try the rows of one rule once at each input or output that the model has now. Say whether it fired."""
    count = len(rewriter.log.firings)
    model, side = rewriter.model, rows[0].text.interface_side or ""
    rewriter.log.rules[rows[0].name] = rows[0]
    rewriter.editor.infer_types()
    inputs = [value for value in model.graph.inputs if value not in model.defaults or _spells_out_names(rows[0])]
    untouched = dict.fromkeys(inputs if side == "input" else model.graph.outputs)
    for value in list(untouched):
        if value in untouched:
            # An input has no node, so matching, the log and `why` get one that reads the candidates.
            anchor = Node("", side, [*dict.fromkeys([value, *untouched])], [], name=value.name or "")
            anchor.graph = model.graph
            if rewriter.hooks.on_visit:
                rewriter.hooks.on_visit(anchor, Phase(rules=list(rows)))
            for matched in next(filter(None, (_try(rewriter, rule, anchor) for rule in rows)), ()):
                del untouched[matched]
    rewriter.editor.infer_types()
    return len(rewriter.log.firings) > count


def _spells_out_names(rule: Rule) -> bool:
    """Whether the rule gives each name in full. Only such a rule means an input that has a default, as a weight may."""
    call = rule.text.left[0]
    assert isinstance(call, s.Call)
    return all(isinstance(tree, s.Label) and all(type(p) is s.Literal for p in tree.parts) for tree in call.arguments)


def _try(rewriter: Rewriter, rule: Rule, anchor: Node) -> list[Value]:
    """Commit the first match that is not declined, and return the inputs or outputs that it covers."""
    attempt = Attempt(anchor.graph, rewriter.model.spill)
    for scope in rule.matches(anchor, attempt):
        try:
            change = _Change(rewriter, rule, anchor, scope)
            if anchor.op == "input":
                change.replace_inputs()
            else:
                change.replace_outputs()
        except Declined as cause:
            rewriter.decline(rule.name, rule, anchor, cause)
        else:
            return attempt.roots
    if attempt.clause_error:
        rewriter.decline(rule.name, rule, anchor, Declined(attempt.clause_error))
    return []


class _Change:
    """One match of such a rule. Its methods change nothing if they raise."""

    def __init__(self, rewriter: Rewriter, rule: Rule, anchor: Node, scope: Scope) -> None:
        self.rewriter, self.rule, self.anchor, self.scope = rewriter, rule, anchor, scope
        self.editor, self.model, self.graph = rewriter.editor, rewriter.model, rewriter.model.graph
        self.old = scope.attempt.roots  # the inputs or outputs that it matched

    def replace_inputs(self) -> None:
        """Compute the old inputs from the new ones, which take the first one's place."""
        results = self.rule.build(self.scope)
        edit = plan_replacement(self.model, self.rule.context.target, self.anchor, results) or Edit(self.anchor)
        read = _read_by(list(results.values()))
        gone, new = [value for value in self.old if value not in read], self._new_inputs(read)
        if not (edit.replaced or gone or new):
            raise Declined("its result would change nothing")
        if any(self.model.is_named(old) and old in read for old in edit.replaced):
            raise Declined("an input that is also an output cannot be computed from itself")
        if moved := next((value for value in edit.replaced.values() if value in edit.replaced), None):
            raise Declined(f"{moved} is both replaced and a result; make that result a copy of it")
        _require_sizes_stay_fixed(results, new)
        self.rule.context.target.require_valid(edit.built)
        self._require_free([str(value.name) for value in new], [v for v in gone if not self.model.is_named(v)])

        inputs, place = self.graph.inputs, 1 + min(map(self.graph.inputs.index, self.old))
        names = {value: value.name for value in (*self.old, *new)}
        self.editor.set_inputs([value for value in (*inputs[:place], *new, *inputs[place:]) if value not in gone])
        # What replaces an input inherits its name, unless an input needs that.
        needed = {value.name for value in self.graph.inputs}
        self.editor.rename({old: None for old in self.old if old.name in needed})
        self._commit(edit)
        self.editor.rename(names)

    def replace_outputs(self) -> None:
        """Make the results outputs in place of the matched ones."""
        results = self.rule.build_outputs(self.scope)
        if not results and set(self.old) == set(self.graph.outputs):
            raise Declined("the model would have no output")
        if untyped := [name for name, value in results if value.dtype is None]:
            raise Declined(f"the type of {untyped[0]} is unknown; an `op` declares it after ->")
        values = [value for _, value in results]
        self.rule.context.target.require_valid(detached_nodes(values))
        new = self._new_inputs(_read_by(values))
        names = self._named(results)
        bound_to_names = {*self.graph.inputs, *self.model.kept.outputs}
        released = [*names, *(value for value in self.old if value not in bound_to_names)]
        self._require_free([*names.values(), *(str(value.name) for value in new)], released)

        outputs = self._outputs_with(list(names))
        displaced = [value for value in self.old if value not in names and value.name in names.values()]
        self.editor.rename({value: f"{value.name}_{value.producer.op}" for value in displaced if value.producer})
        for name in (name for value, name in names.items() if value.name != name):
            self.model.format.forget_output(name)
        self.editor.rename(names)
        self.editor.set_inputs([*self.graph.inputs, *new])
        update = Update(outputs, self.graph.sink.control_inputs)
        self._commit(Edit(self.anchor, built=detached_nodes(outputs), updated={self.graph.sink: update}))

    def _outputs_with(self, results: list[Value]) -> list[Value]:
        """The results go where the first matched output is or, if they are as many, each where its own is."""
        places = {min(self.old, key=self.graph.outputs.index): results}
        if len(results) == len(self.old):
            places = {old: [result] for old, result in zip(self.old, results)}
        return [value for old in self.graph.outputs for value in places.pop(old, [] if old in self.old else [old])]

    def _named(self, results: list[NewOutput]) -> dict[Value, str]:
        """Give each result a value of its own to bear its name: a copy, if the value must keep another name."""
        names: dict[Value, str] = {}
        dialect, unchanged = self.rule.context.target, {value for name, value in results if value.name == name}
        pinned = {*unchanged, *self.model.kept.outputs, *(v for v in self.graph.outputs if v not in self.old)}
        for name, value in results:
            if value in names or (value.name != name and (value in pinned or not value.producer)):
                copy = dialect.build(dialect.identity, [value], {}, 1)
                dialect.refresh(copy)
                value = copy.outputs[0]
            names[value] = name
        return names

    def _new_inputs(self, read: set[Value]) -> list[Value]:
        """Those of the inputs that the rule made which its results read, in the order in which it wrote them."""
        return [value for value in self.scope.attempt.interface if value in read and value not in self.old]

    def _require_free(self, names: list[str], released: list[Value]) -> None:
        """Raise RuleError if a name is given twice, or belongs to a value that keeps it."""
        inner = (value for node in self.graph.walk() for value in node.outputs)
        taken = {value.name for value in {*self.model.values(), *inner}.difference(released)}
        for name, count in Counter(names).items():
            if count > 1 or name in taken:
                why = "twice" if count > 1 else "to a second value; the model already has one of that name"
                raise s.RuleError(self.rule.text.left[0], f"rule {self.rule.name} would give the name {name} {why}")

    def _commit(self, edit: Edit) -> None:
        self.rewriter.commit(self.rule.name, edit, self.rule, _VERDICT)


def _require_sizes_stay_fixed(results: dict[Value, Value], inputs: list[Value]) -> None:
    """The graph may rest on a fixed size in ways that only --input-shape looks for."""
    free = {size for value in inputs for size in value.shape or () if not isinstance(size, int)}
    for old, new in results.items():
        for fixed, size in zip(old.shape or (), new.shape or ()):
            if isinstance(fixed, int) and size in free:
                raise Declined(f"{old} has the size {fixed} where the result has {size}; --input-shape can free it")


def _read_by(results: list[Value]) -> set[Value]:
    """The results, and all that their new nodes read."""
    return {*results, *(value for node in detached_nodes(results) for value in node.reads())}
