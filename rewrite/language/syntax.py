"""The syntax tree of a rule file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, dataclass_transform

from rewrite.errors import InputError


@dataclass_transform()
def _record(cls: type) -> Any:
    return dataclass(cls, eq=False, repr=False)


@_record
class Source:
    path: str
    text: str


@_record
class Syntax:
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        """As written, on one line."""
        return " ".join(self.source.text[self.start : self.end].split())

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def place(self) -> str:
        return f"{self.source.path}:{self.line}:{self.column}"

    def quote(self) -> str:
        """The line, with carets under this piece."""
        line = self.source.text.split("\n")[self.line - 1]
        before, marked = line[: self.column - 1], line[self.column - 1 :][: self.end - self.start]
        indent = len(before.expandtabs(4))
        return f"{self.line:>5} | {line.expandtabs(4)}\n      | {' ' * indent}{'^' * max(len(marked), 1)}"

    def children(self) -> Iterator[Syntax]:
        for part in vars(self).values():
            yield from (child for child in (part if isinstance(part, list) else [part]) if isinstance(child, Syntax))

    def walk(self) -> Iterator[Syntax]:
        yield self
        for child in self.children():
            yield from child.walk()


class RuleError(InputError):
    """A mistake in a rule file."""

    def __init__(self, at: Syntax, reason: str) -> None:
        super().__init__(f"{at.place}: {reason}\n{at.quote()}")
        self.at, self.reason = at, reason


# Expressions and patterns


@_record
class Name(Syntax):
    name: str


@_record
class OpName(Name):
    """A capitalised name: an operator, a named pattern or piece, or a loop's variable that holds one."""


@_record
class Literal(Syntax):
    value: int | float | str


@_record
class Call(Syntax):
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
    callee: Name
    operands: list[Syntax]
    attributes: list[Attribute]
    rest: list[Rest]


@_record
class List(Syntax):
    items: list[Syntax]


@_record
class Loop(Syntax):
    names: list[Name]
    over: Syntax


@_record
class Each(Syntax):
    item: Syntax
    loops: list[Loop]
    condition: Syntax | None


@_record
class Unary(Syntax):
    operator: str
    operand: Syntax


@_record
class Binary(Syntax):
    left: Syntax
    operator: str
    right: Syntax


@_record
class Index(Syntax):
    subject: Syntax
    index: Syntax


@_record
class Slice(Syntax):
    subject: Syntax
    first: Syntax | None
    stop: Syntax | None


@_record
class Either(Syntax):
    options: list[Syntax]


@_record
class Bind(Syntax):
    name: Name
    pattern: Syntax


@_record
class Optional(Syntax):
    name: Name
    pattern: Syntax | None


@_record
class Attribute(Syntax):
    name: str
    value: Syntax


@_record
class Splat(Syntax):
    inner: Syntax


@_record
class Rest(Syntax):
    name: Name


# Clauses


@_record
class Where(Syntax):
    name: Name
    pattern: Syntax


@_record
class Let(Syntax):
    names: list[Name]
    value: Syntax


@_record
class Guard(Syntax):
    condition: Syntax


# Statements


@_record
class DialectLine(Syntax):
    left: Name
    right: Name | None


@_record
class Use(Syntax):
    target: Name | Literal


@_record
class Then(Syntax):
    pass


@_record
class Definition(Syntax):
    is_pattern: bool
    name: Name
    parameters: list[Name]
    clauses: list[Syntax]
    body: Syntax


@_record
class Declaration(Syntax):
    signature: NodeCall
    tags: list[Syntax]
    results: list[Syntax]


@_record
class Example(Syntax):
    fires: bool
    outputs: list[Syntax]


@_record
class RuleText(Syntax):
    name: str | None
    tags: list[Syntax]
    loops: list[Loop]
    left: list[Syntax]
    clauses: list[Syntax]
    right: list[Syntax]
    examples: list[Example]

    @property
    def comment(self) -> str:
        """The comment lines just above the rule."""
        lines = []
        for line in reversed(self.source.text[: self.start].split("\n")[:-1]):
            if not line.lstrip().startswith("#"):
                break
            lines.append(line.strip().lstrip("#").strip())
        return " ".join(reversed(lines))
