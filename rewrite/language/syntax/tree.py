"""The syntax tree of a rule file."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile
from os.path import basename
from textwrap import shorten
from typing import Any, TypeVar, dataclass_transform

from rewrite.errors import InputError

_QUOTED = 120  # characters on either side of a mistake
_Argument = TypeVar("_Argument")


def _set_fields(self: Any, *fields: Any, **named: Any) -> None:
    vars(self).update(zip(self.__match_args__, fields), **named)


@dataclass_transform()
def _record(cls: Any) -> Any:
    """A dataclass. They share one `__init__`, as compiling one for each would slow every start."""
    cls.__init__ = _set_fields
    return dataclass(cls, init=False, eq=False, repr=False)


@_record
class Source:
    """A rule file's path and text."""

    path: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines), initial=0))

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


@_record
class Syntax:
    """The base class of syntax nodes: a range of characters in a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        """The source text, on one line."""
        return " ".join(self.source.text[self.start : self.end].split())

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def place(self) -> str:
        return "{}:{}:{}".format(self.source.path, *self.source.position(self.start))

    @property
    def file_and_line(self) -> str:
        return f"{basename(self.source.path)}:{self.line}"

    @property
    def comment(self) -> str:
        """The comment lines just above it."""
        above = (self.source.lines[index].strip() for index in reversed(range(self.line - 1)))
        lines = [line.lstrip("#").strip() for line in takewhile(lambda line: line.startswith("#"), above)]
        return " ".join(reversed(lines))

    def quote(self) -> str:
        """The line, with carets under this piece."""
        number, column = self.source.position(self.start)
        line = self.source.lines[number - 1]
        before, after = line[: column - 1][-_QUOTED:], line[column - 1 :][:_QUOTED]
        carets = " " * len(before.expandtabs(4)) + "^" * max(len(after[: self.end - self.start].rstrip()), 1)
        return f"{number:>5} | {(before + after).expandtabs(4)}\n      | {carets}"

    def children(self) -> Iterator[Syntax]:
        for part in (getattr(self, field) for field in self.__match_args__):
            yield from (child for child in (part if isinstance(part, list) else [part]) if isinstance(child, Syntax))

    def walk(self) -> Iterator[Syntax]:
        yield self
        for child in self.children():
            yield from child.walk()

    def names_in(self) -> set[str]:
        return {tree.name for tree in self.walk() if isinstance(tree, Name)}


class RuleError(InputError):
    """A mistake in a rule file."""

    def __init__(self, at: Syntax, reason: str) -> None:
        super().__init__(f"{at.place}: {reason}\n{at.quote()}")
        self.at, self.reason = at, reason


# Expressions and patterns


@_record
class Name(Syntax):
    """An identifier."""

    name: str


@_record
class OpName(Name):
    """A capitalised name: an operator, a named pattern or piece, or a loop's variable that holds one."""


@_record
class Literal(Syntax):
    """A number or a string."""

    value: int | float | str


@_record
class Call(Syntax):
    """`function(arguments)`"""

    callee: Name
    arguments: list[Syntax]

    @property
    def positional(self) -> list[Syntax]:
        return [argument for argument in self.arguments if not isinstance(argument, Attribute)]

    @property
    def keywords(self) -> list[Attribute]:
        return [argument for argument in self.arguments if isinstance(argument, Attribute)]


@_record
class NodeCall(Syntax):
    """`Op(operands, name=value, **rest)`"""

    callee: Name
    operands: list[Syntax]
    attributes: list[Attribute]
    rest: list[Rest]

    @property
    def positional(self) -> list[Syntax]:
        return self.operands

    @property
    def keywords(self) -> list[Attribute]:
        return self.attributes


@_record
class List(Syntax):
    """`[a, b, c]`"""

    items: list[Syntax]


@_record
class Loop(Syntax):
    """`for names in over`"""

    names: list[Name]
    over: Syntax


@_record
class Each(Syntax):
    """`[item for names in list if condition]`"""

    item: Syntax
    loops: list[Loop]
    condition: Syntax | None


@_record
class Unary(Syntax):
    """`-x` or `not x`"""

    operator: str
    operand: Syntax


@_record
class Binary(Syntax):
    """`left operator right`"""

    left: Syntax
    operator: str
    right: Syntax


@_record
class Conditional(Syntax):
    """`value if condition else otherwise`"""

    value: Syntax
    condition: Syntax
    otherwise: Syntax


@_record
class Index(Syntax):
    """`subject[index]`"""

    subject: Syntax
    index: Syntax


@_record
class Slice(Syntax):
    """`subject[first:stop:step]`"""

    subject: Syntax
    first: Syntax | None
    stop: Syntax | None
    step: Syntax | None


@_record
class Either(Syntax):
    """`a | b`"""

    options: list[Syntax]


@_record
class Guarded(Syntax):
    """`(pattern clauses)`"""

    pattern: Syntax
    clauses: list[Clause]


@_record
class Bind(Syntax):
    """`name: pattern`"""

    name: Name
    pattern: Syntax


@_record
class Label(Syntax):
    """`"name": pattern`, where the name is one that the model has, or is to have."""

    quoted: Literal
    parts: list[Literal | Name]  # of the name: plain text, a name for each `{name}`, and `_` for each `*`
    pattern: Syntax


@_record
class Optional(Syntax):
    """`name?` or `name?: pattern`"""

    name: Name
    pattern: Syntax | None


@_record
class Attribute(Syntax):
    """`name=value`"""

    name: str
    value: Syntax


@_record
class Splat(Syntax):
    """`*inner`"""

    inner: Syntax


@_record
class Rest(Syntax):
    """`**name`"""

    name: Name


# Clauses


@_record
class Where(Syntax):
    """A `where` clause, which matches a bound name against a further pattern."""

    name: Name
    pattern: Syntax


@_record
class Let(Syntax):
    """`let names = value`"""

    names: list[Name]
    value: Syntax


@_record
class Guard(Syntax):
    """`if condition`"""

    condition: Syntax


@_record
class Assume(Syntax):
    """`assume condition`"""

    condition: Syntax


Clause = Where | Let | Guard | Assume


# Statements


@_record
class DialectLine(Syntax):
    """`dialect left` or `dialect left to right`"""

    left: Name
    right: Name | None


@_record
class Use(Syntax):
    """`use pack` or `use "file.rules"`"""

    target: Name | Literal


@_record
class Then(Syntax):
    """A `then` statement, which starts a new phase or, with `repeat`, repeats the earlier ones."""

    repeats: bool


@_record
class Definition(Syntax):
    """A `pattern` or `define` statement."""

    is_pattern: bool
    name: Name
    parameters: list[Name]
    defaults: list[Attribute]
    clauses: list[Clause]
    body: Syntax

    @property
    def signature(self) -> str:
        defaults = {default.name: default.text for default in self.defaults}
        return f"{self.name.name}({', '.join(defaults.get(name.name, name.name) for name in self.parameters)})"

    @cached_property
    def _parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def bind(
        self,
        positional: Sequence[_Argument],
        keywords: Mapping[str, _Argument],
        evaluate_default: Callable[[Syntax], _Argument],
    ) -> dict[str, _Argument]:
        """Pair each parameter with its argument, in the parameters' order. Raises TypeError if they do not fit."""
        names = self._parameter_names
        bound = dict(zip(names, positional))
        if len(positional) == len(names) and not keywords:
            return bound
        remaining, defaults = names[len(positional) :], {default.name: default.value for default in self.defaults}
        if not keywords.keys() <= set(remaining) <= keywords.keys() | defaults.keys() or not remaining:
            raise TypeError(f"the definition is {self.signature}")
        return bound | {
            name: keywords[name] if name in keywords else evaluate_default(defaults[name]) for name in remaining
        }

    def arguments_in(self, call: Call | NodeCall) -> dict[str, Syntax]:
        """The syntax of each parameter's argument, in a call without splats."""
        positional, keywords = call.positional, {keyword.name: keyword.value for keyword in call.keywords}
        try:
            return self.bind(positional, keywords, lambda default: default)
        except TypeError as error:
            raise RuleError(call, str(error)) from None


@_record
class Declaration(Syntax):
    """An `op` statement."""

    signature: NodeCall
    tags: list[Syntax]
    results: list[Syntax]


@_record
class TargetLine(Syntax):
    """`target [limits]`"""

    limits: list[Syntax]


@_record
class Legality(Syntax):
    """A `legal` or `illegal` statement. Each item is an operator, `_` or a pattern, and the clauses hold for each."""

    is_legal: bool
    items: list[Syntax]
    clauses: list[Clause]


@_record
class Example(Syntax):
    """A `fires` or `skips` example."""

    fires: bool
    outputs: list[Syntax]


@_record
class RuleText(Syntax):
    """A rule as written, before its `for` loops are expanded."""

    name: str | None
    tags: list[Syntax]
    loops: list[Loop]
    left: list[Syntax]
    clauses: list[Clause]
    right: list[Syntax]
    examples: list[Example]

    @property
    def assumptions(self) -> list[Syntax]:
        return [clause.condition for clause in self.clauses if isinstance(clause, Assume)]

    @cached_property
    def interface_side(self) -> str | None:
        """`input` or `output`, for a rule that changes the model's inputs or outputs."""
        root = self.left[0]
        return root.callee.name if isinstance(root, Call) and root.callee.name in ("input", "output") else None

    @property
    def gist(self) -> str:
        """A one-line summary: the two sides without the clauses between them."""
        left, right = (", ".join(tree.text for tree in side) for side in (self.left, self.right))
        clauses = " ..." if self.clauses else ""
        return shorten(f"{left}{clauses} => {right}", 2 * _QUOTED, placeholder=" ...")

    @property
    def title(self) -> str:
        """The rule's name, or its file and line if it has none."""
        return self.name or self.file_and_line
