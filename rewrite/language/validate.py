"""Mistakes that make a rule file unusable: unknown names, wrong arity, things in the wrong place."""

import inspect
from collections.abc import Sequence
from sys import float_info

from rewrite.dialects.base import MANY, Dialect, Operator
from rewrite.language.evaluate.expressions import SPECIAL_FORMS
from rewrite.language.evaluate.functions import CONSTANTS
from rewrite.language.evaluate.scope import Context, Defined
from rewrite.language.match.sequences import collected_lists
from rewrite.language.rule import TAGS, Rule, read_tags
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError
from rewrite.support.text import suggestion

_SUBJECT = s.Name(s.Source("", ""), 0, 0, "_")
_NESTING = 20


def validate_rule(rule: Rule, valid_definitions: set[s.Definition]) -> None:
    """Raise RuleError for a rule's first mistake. `valid_definitions` caches the definitions found to be correct."""
    text = rule.text
    for tree in text.tags:
        _validate_tag(tree)
    checker = Checker(rule.context, valid_definitions=valid_definitions)
    if isinstance(call := text.left[0], s.Call) and not text.interface_side and not rule.context.is_region(call):
        raise RuleError(call.callee, "a rule's left side must start with an operator; operators are capitalised")
    roots = _interface_roots(rule) if text.interface_side else text.left
    checker.patterns(roots)
    checker.may_add_inputs = text.interface_side is not None
    checker.clauses(text.clauses, may_assume=True)
    if text.interface_side == "output":
        checker.outputs(text.right)
        return
    checker.expressions(text.right)
    for tree in text.right:
        if isinstance(tree, s.OpName) and tree.name not in {*checker.bound, *rule.context.constants}:
            raise _needs_operands(tree)
    if not any(isinstance(tree, s.Splat) for tree in (*roots, *text.right)) and len(roots) != len(text.right):
        raise RuleError(text.right[-1], f"the left side has {len(roots)} values and the right {len(text.right)}")
    if not all(rule.context.source.operator(str(head.label)) for head in rule.index_key.heads or ()):
        raise RuleError(text.left[0], "a rule's left side must start with an operator")
    if "legalize" in rule.tags and not rule.root_operators:
        raise RuleError(text.left[0], "a [legalize] rule must start with an operator")


def _interface_roots(rule: Rule) -> list[s.Syntax]:
    """The patterns inside a left side that is `input(...)` or `output(...)`."""
    call, *others = rule.text.left
    assert isinstance(call, s.Call)
    side = call.callee.name
    if others:
        raise RuleError(others[0], f"{side}(...) is a whole left side; it takes several patterns, as in {side}(a, b)")
    if rule.is_lowering or "legalize" in rule.tags:
        raise RuleError(call, f"a rule that changes an {side} can be neither a lowering nor [legalize]")
    return _plain_arguments(call)


def _plain_arguments(call: s.Call) -> list[s.Syntax]:
    """The arguments of `input`, `output` or `region` in a pattern."""
    name = call.callee.name
    if not call.arguments or any(isinstance(tree, s.Attribute | s.Splat | s.Optional) for tree in call.arguments):
        raise RuleError(call, f'{name} takes one pattern for each value, as in {name}("a": x, "b": y)')
    if quoted := next((tree for tree in call.arguments if isinstance(tree, s.Literal)), None):
        raise RuleError(quoted, f"a quoted name stands before a pattern, as in {name}({quoted.text}: x)")
    return call.arguments


def _validate_tag(tree: s.Syntax) -> None:
    assert isinstance(tree, s.Name | s.Attribute)
    tag, number = tree.name, read_tags([tree])[tree.name]
    if tag not in TAGS:
        raise RuleError(tree, f"unknown tag {tag}{suggestion(tag, TAGS) or '; the tags are ' + ', '.join(TAGS)}")
    if (tag in ("tolerance", "snr")) != isinstance(tree, s.Attribute):
        raise RuleError(tree, "tolerance and snr, and no other tags, take a number, as in [tolerance=1e-2]")
    if tag == "tolerance" and not 0 <= number <= float_info.max:
        raise RuleError(tree, "tolerance takes a finite number that is not negative, as in [tolerance=1e-2]")
    if tag == "snr" and not 0 < number <= float_info.max:
        raise RuleError(tree, "snr takes a finite number of decibels above 0, as in [snr=40]")


def _needs_operands(tree: s.OpName) -> RuleError:
    return RuleError(tree, f"an operator needs its operands, as in {tree.name}(x); a value's name is lower-case")


def _forbid_rebinding(group: s.Guarded) -> None:
    """A `let` in a pattern compares a name that is already bound, so `let k = 1 / k` would hardly ever match."""
    taken = group.pattern.names_in()
    for clause in group.clauses:
        if isinstance(clause, s.Let):
            taken = taken | clause.value.names_in()
            if name := next((name for name in clause.names if name.name in taken - {"_"}), None):
                raise RuleError(name, f"{name.name} is taken; inside a pattern's parentheses, `let` needs a new name")
        taken = taken | clause.names_in()


class Checker:
    """Validates patterns and expressions, in the order of matching so that it knows which names are bound."""

    def __init__(
        self,
        context: Context,
        within: tuple[s.Definition, ...] = (),
        valid_definitions: set[s.Definition] | None = None,
    ) -> None:
        self.context, self.within = context, within
        self.valid_definitions = set() if valid_definitions is None else valid_definitions
        self.bound: dict[str, s.Name] = {}
        self.used: set[str] = set()
        self.may_add_inputs = False

    def clauses(self, clauses: Sequence[s.Syntax], may_assume: bool = False) -> None:
        for clause in clauses:
            match clause:
                case s.Where():
                    self.expression(clause.name)
                    self.pattern(clause.pattern)
                case s.Let():
                    self.expression(clause.value)
                    self.bound.update({name.name: name for name in clause.names})
                case s.Assume() if not may_assume:
                    raise RuleError(clause, "`assume` belongs among a rule's own clauses")
                case s.Guard() | s.Assume():
                    self.expression(clause.condition)

    # Left sides

    def patterns(self, trees: Sequence[s.Syntax]) -> None:
        for tree in trees:
            match tree:
                case s.Splat(inner=s.Each() as each):
                    lists = collected_lists(each)
                    self.pattern(each.item)
                    self.expressions([each.condition] if each.condition else [])
                    for name in each.loops[0].names:
                        if self.bound.pop(name.name, None) is None:
                            raise RuleError(name, f"the pattern never binds {name.name}")
                    self.patterns(lists)
                case s.Splat(inner=s.NodeCall() as call) if self.context.pattern(
                    self.context.operator_name(call.callee)
                ):
                    raise RuleError(tree, "a named pattern has one output, so it cannot be spread")
                case s.Splat():
                    self.pattern(tree.inner)
                case s.Optional():
                    self.patterns([tree.name, *filter(None, [tree.pattern])])
                case _:
                    self.pattern(tree)

    def pattern(self, tree: s.Syntax) -> None:
        match tree:
            case s.Name(name=name) if name in ("_", "const") or name in self.context.constants:
                pass
            case s.OpName():
                raise _needs_operands(tree)
            case s.Name(name=name):
                self.used.update([name] if name in self.bound else [])
                self.bound.setdefault(name, tree)
            case s.Bind():
                self.patterns([tree.pattern, tree.name])
            case s.Label():
                self.patterns([*tree.parts, tree.pattern])
            case s.Call() if self.context.is_region(tree):
                self.patterns(_plain_arguments(tree))
            case s.Call(callee=s.Name(name="input" | "output" as side)) if not self.context.piece(side):
                raise RuleError(tree, f"{side}(...) is a whole left side, and cannot be part of a pattern")
            case s.Either():
                before = dict(self.bound)
                for option in tree.options:
                    others, self.bound = self.bound, dict(before)
                    self.pattern(option)
                    self.bound.update(others)
            case s.Guarded():
                self.pattern(tree.pattern)
                _forbid_rebinding(tree)
                self.clauses(tree.clauses)
            case s.Conditional() if any(isinstance(part, s.NodeCall) for part in tree.walk()):
                raise RuleError(tree, "a pattern chooses between nodes with |, as in (A(x) if c) | B(x)")
            case s.List():
                self.patterns(tree.items)
            case s.Index(subject=s.NodeCall() as call):
                if not isinstance(tree.index, s.Literal) or type(tree.index.value) is not int or tree.index.value < 0:
                    raise RuleError(tree.index, "an output is chosen by a number, as in Op(x)[1]")
                operator = self.context.source.operator(self.context.operator_name(call.callee))
                if self.context.pattern(call.callee.name) or (operator and tree.index.value >= operator.max_outputs):
                    raise RuleError(tree.index, f"{call.callee.name} has no output {tree.index.value}")
                self.pattern(call)
            case s.NodeCall() if defined := self.context.pattern(self.context.operator_name(tree.callee)):
                self._definition(tree, defined)
                self.patterns(list(defined.definition.arguments_in(tree).values()))
            case s.NodeCall():
                self._node(tree, self.context.source)
                self.patterns([*tree.operands, *(a.value for a in tree.attributes), *(rest.name for rest in tree.rest)])
            case s.Call(callee=s.Name(name="near")):  # it has the subject as its first argument
                self.expression(s.Call(tree.source, tree.start, tree.end, tree.callee, [_SUBJECT, *tree.arguments]))
            case _:
                self.expression(tree)

    # Computations and right sides

    def expressions(self, trees: Sequence[s.Syntax]) -> None:
        for tree in trees:
            self.expression(tree.inner if isinstance(tree, s.Splat) else tree)

    def outputs(self, trees: Sequence[s.Syntax]) -> None:
        """Validate the right side of an `output` rule, on which each result may have a name."""
        for tree in trees:
            if isinstance(tree, s.Label):
                self.new_name(tree)
            self.expressions([tree.pattern if isinstance(tree, s.Label) else tree])

    def new_name(self, label: s.Label) -> None:
        for part in label.parts:
            if isinstance(part, s.Name) and part.name == "_":
                raise RuleError(part, "a new name has no wildcard; bind the text on the left with {name}, and use that")
            self.expression(part)

    def expression(self, tree: s.Syntax) -> None:
        context = self.context
        match tree:
            case s.Name(name=name) if name in self.bound or name in context.constants or name == "_":
                self.used.add(name)
            case s.OpName(name=name):
                if not (context.piece(name) or context.pattern(name) or context.source.operator(name)):
                    self.operator(tree, context.target)
            case s.Name(name=name):
                raise RuleError(tree, f"{name} is not bound{suggestion(name, [*self.bound, *context.constants])}")
            case s.Each():
                outer = dict(self.bound)
                for loop in tree.loops:
                    self.expression(loop.over)
                    self.bound.update({name.name: name for name in loop.names})
                self.expressions([tree.item, *filter(None, [tree.condition])])
                self.bound = outer
            case s.Label(pattern=s.Call(callee=s.Name(name="input")) as call) if self.may_add_inputs:
                self.new_name(tree)
                self._call(call)
            case s.Label():
                raise RuleError(tree, "only an `input` or `output` rule gives names, to new inputs and outputs")
            case s.Call(callee=s.Name(name="input")) if self.may_add_inputs and not context.piece("input"):
                raise RuleError(tree, 'a new input needs a name, as in "image": input([1, 3], uint8)')
            case s.Call():
                self._call(tree)
            case s.NodeCall():
                if tree.callee.name not in self.bound:
                    if defined := context.piece(context.operator_name(tree.callee)):
                        self._definition(tree, defined)
                    else:
                        self._node(tree, context.target, building=True)
                self.used.add(tree.callee.name)
                self.expressions([*tree.operands, *(a.value for a in tree.attributes), *(r.name for r in tree.rest)])
            case s.List():
                self.expressions(tree.items)
            case s.Literal() | s.Unary() | s.Binary() | s.Conditional() | s.Index() | s.Slice():
                for child in tree.children():
                    self.expression(child)
            case s.Guarded():
                raise RuleError(
                    tree, "only a pattern takes clauses in parentheses; an `if` in a value needs its `else`"
                )
            case s.Attribute() | s.Rest():
                raise RuleError(tree, "only an operator takes attributes")
            case _:
                raise RuleError(tree, "this belongs in a pattern, not in a computation")

    def _call(self, call: s.Call) -> None:
        name, count = call.callee.name, len(call.arguments)
        spread = any(isinstance(argument, s.Splat) for argument in call.arguments)
        if call.keywords and name in SPECIAL_FORMS and not self.context.piece(name):
            raise RuleError(call.keywords[0], f"{name} takes its arguments by position")
        if defined := self.context.piece(name):
            self._definition(call, defined)
        elif name in SPECIAL_FORMS:
            if count != len(parameters := SPECIAL_FORMS[name].parameters) or spread:
                raise RuleError(call, f"the function is {name}({', '.join(parameters)})")
        elif name not in self.context.functions:
            defined_here = [key[1] for key in self.context.definitions]
            known = [*self.context.target.operator_names(), *self.context.functions, *SPECIAL_FORMS, *defined_here]
            raise RuleError(call.callee, f"unknown function {name}{suggestion(name, known)}")
        elif not spread:
            signature = inspect.signature(self.context.functions[name])
            try:
                signature.bind(*call.positional, **{keyword.name: keyword for keyword in call.keywords})
            except TypeError:
                raise RuleError(call, f"the function is {name}({', '.join(signature.parameters)})") from None
        self.expressions([*call.positional, *(keyword.value for keyword in call.keywords)])

    def _node(self, call: s.NodeCall, dialect: Dialect, building: bool = False) -> None:
        operator = self.operator(call.callee, dialect)
        least = sum(not isinstance(tree, s.Splat) for tree in call.operands)
        most = least if least == len(call.operands) else MANY
        if least > operator.max_operands or most < operator.min_operands:
            noun = "operand" if least == 1 else "operands"
            raise RuleError(call, f"the operator is {operator}, and this has {least} {noun}")
        given = [attribute.name for attribute in call.attributes]
        for attribute in call.attributes:
            name = attribute.name
            if given.count(name) > 1:
                raise RuleError(attribute, f"{name} is given twice")
            if name not in operator.attributes and name != "outputs":
                hint = suggestion(name, operator.attributes) or f"; it has {', '.join(operator.attributes) or 'none'}"
                if name in operator.operand_names:
                    hint = f"; it is an operand at every opset: {operator}"
                raise RuleError(attribute, f"{operator.name} has no attribute {name}{hint}")
        if building and not call.rest and (missing := operator.required - set(given)):
            raise RuleError(call, f"{operator.name} needs the attribute {min(missing)}")

    def operator(self, callee: s.Name, dialect: Dialect) -> Operator:
        name = self.context.operator_name(callee)
        if operator := dialect.operator(name):
            return operator
        hint = suggestion(name, [*dialect.operator_names(), *(key[1] for key in self.context.definitions)])
        hint = hint or f"; if your runtime has it, declare it: op {name}(x)"
        raise RuleError(callee, f"unknown {dialect.name} operator {name}{hint}")

    def _definition(self, call: s.Call | s.NodeCall, defined: Defined) -> None:
        definition, home = defined
        spread = any(isinstance(argument, s.Splat) for argument in call.positional)
        keywords = {keyword.name for keyword in call.keywords}
        has_rest = any(isinstance(part, s.Rest) for part in call.children())
        if has_rest or len(keywords) < len(call.keywords) or (spread and (definition.is_pattern or keywords)):
            raise RuleError(call, f"the definition is {definition.signature}")
        if not spread:
            definition.arguments_in(call)
        if definition in self.within or len(self.within) > _NESTING:
            raise RuleError(call, f"{definition.name.name} uses itself, or definitions nest more than {_NESTING} deep")
        if definition not in self.valid_definitions:
            Checker(home, (*self.within, definition), self.valid_definitions).check_definition(definition)
            self.valid_definitions.add(definition)

    def check_definition(self, definition: s.Definition) -> None:
        for part in (part for default in definition.defaults for part in default.value.walk()):
            is_constant = isinstance(part, s.Name) and (part.name in CONSTANTS or part.name == "_")
            if not (is_constant or isinstance(part, s.Literal | s.List | s.Unary)):
                raise RuleError(part, "a default is a number, a string, a list, or a constant such as none")
        self.bound = {parameter.name: parameter for parameter in definition.parameters}
        if definition.is_pattern:
            self.pattern(definition.body)
            self.clauses(definition.clauses)
            return
        for clause in definition.clauses:
            if isinstance(clause, s.Where):
                raise RuleError(clause, "`where` belongs in a rule or a pattern")
        self.clauses(definition.clauses)
        self.expression(definition.body)
