"""Parses a rule file into a syntax tree, using lark."""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from rewrite.language.syntax import desugar
from rewrite.language.syntax import tree as s
from rewrite.language.syntax.tree import RuleError, Source, Syntax
from rewrite.support import limits
from rewrite.support.text import suggestion

KEYWORDS = (
    *("dialect", "use", "then", "pattern", "define", "op", "rule", "target", "legal", "illegal"),
    *("where", "let", "if", "assume", "fires", "skips", "for"),
)
_CHARACTER_HINTS = {
    "&": "; write `and`",
    "!": "; write `not`",
    ";": "; statements need nothing between them",
    ".": "; what is known of a value comes from functions, as in shape(x)",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "; strings take straight quotes"),
}
_TERMINALS = {"OP": "an operator", "NAME": "a name", "NUMBER": "a number", "STRING": "a string"}


@cache
def _parser() -> Lark:
    grammar = (Path(__file__).parents[2] / "grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", propagate_positions=True)


def parse(path: str, text: str) -> list[Syntax]:
    source = Source(path, text)
    try:
        tree = _parser().parse(text)
    except UnexpectedCharacters as error:
        start = error.pos_in_stream or 0
        reason = f"this {error.char} is not closed" if error.char in "\"'`" else f"unexpected {error.char!r}"
        raise RuleError(Syntax(source, start, start + 1), reason + _CHARACTER_HINTS.get(error.char, "")) from None
    except UnexpectedToken as error:
        raise _explain(source, error) from None
    return [_convert(statement, source, 0) for statement in tree.children]


def _explain(source: Source, error: UnexpectedToken) -> RuleError:
    token, accepted = error.token, error.accepts or error.expected
    start, end = token.start_pos or 0, token.end_pos or 0
    spellings = {t.name: repr(t.pattern.value) for t in _parser().terminals if t.pattern.type == "str"} | _TERMINALS
    expected = sorted(spellings[name] for name in accepted if name in spellings)
    closers: list[str] = [word for word in ("')'", "']'", "'=>'", "':'") if word in expected]
    if len(expected) > 4:
        expected = ["a value"] if "a number" in expected else closers[:2] or ["a rule"]
    if token.type == "$END":
        return RuleError(Syntax(source, end, end), f"the file ends where {' or '.join(expected)} should follow")

    if source.text[start - 1 : end] == "=>":  # inside brackets, the = of => is lexed as a keyword argument's
        return RuleError(Syntax(source, start - 1, end), "expected ')' or ']', not '=>'")
    hint = suggestion(
        token, [word for word in KEYWORDS if repr(word) in spellings.values() and word.upper() in accepted]
    )
    before = source.text[:start].split()[-1:]
    if token in ("-", "=", "==") and "'=>'" in expected:
        hint = "; the two sides of a rule are joined by =>"
    elif expected == ["'('", "':'"] and before:  # a misspelt keyword looks like the name in `name: Op(...)`
        hint = suggestion(before[0], KEYWORDS)
    return RuleError(Syntax(source, start, end), f"expected {' or '.join(expected)}, not {str(token)!r}{hint}")


def _convert(tree: Any, source: Source, depth: int) -> Any:
    if not isinstance(tree, Tree):
        return tree
    at = (source, 0, 0) if tree.meta.empty else (source, tree.meta.start_pos, tree.meta.end_pos)
    if depth > limits.EXPRESSION_NESTING:
        raise RuleError(Syntax(*at), f"expressions may nest at most {limits.EXPRESSION_NESTING} deep")
    depth += desugar.levels(tree)
    parts = [_convert(child, source, depth) for child in tree.children]

    def name(token: Token) -> s.Name:
        kind = s.OpName if token.type == "OP" else s.Name
        return kind(source, token.start_pos or 0, token.end_pos or 0, token.strip("`"))

    def node(token: Token, arguments: list[Syntax] | None, end: int = at[2]) -> s.NodeCall:
        operands = [part for part in arguments or () if not isinstance(part, s.Attribute | s.Rest)]
        attributes = [part for part in arguments or () if isinstance(part, s.Attribute)]
        rest = [part for part in arguments or () if isinstance(part, s.Rest)]
        return s.NodeCall(source, token.start_pos or 0, end, name(token), operands, attributes, rest)

    production: list[Any] = [tree.data, *parts]
    match production:
        case "args" | "names" | "clauses" | "examples" | "loops", *items:
            return items
        case "parameters", *items:
            names = [item if isinstance(item, s.Name) else _keyword_of(item) for item in items]
            return names, [item for item in items if isinstance(item, s.Attribute)]
        case "branch", condition, otherwise:
            return desugar.Branch(*at, condition, otherwise)
        case "conditional", value, *branches:
            return desugar.conditional(value, branches)
        case "group", inner, clauses:
            return desugar.group(inner, clauses, Syntax(*at))
        case "repetition", token, least, most, arguments:
            return desugar.repetition(node(token, arguments), least, most)
        case "label", quoted, pattern:
            return s.Label(*at, quoted, desugar.name_parts(quoted), pattern)
        case "then", repeat:
            return s.Then(*at, repeat is not None)
        case "name", token:
            return name(token)
        case "number" | "string", token:
            return s.Literal(*at, _literal(token, Syntax(*at)))
        case "node", token, arguments:
            return node(token, arguments)
        case "call", token, arguments:
            return s.Call(*at, name(token), arguments or [])
        case "list", items:
            return s.List(*at, items or [])
        case "each", item, *loops, condition:
            return s.Each(*at, item, loops, condition)
        case "either", *options:
            return s.Either(*at, options) if options[1:] else options[0]
        case "minus", s.Literal(value=int() | float() as number):
            return s.Literal(*at, -number)
        case "minus" | "negation" as kind, operand:
            return s.Unary(*at, "-" if kind == "minus" else "not", operand)
        case "binary", left, operator, right:
            return s.Binary(*at, left, str(operator), right)
        case "or_" | "and_" | "member" | "not_member" as kind, left, right:
            return s.Binary(*at, left, {"member": "in", "not_member": "not in"}.get(kind, kind[:-1]), right)
        case "bind" | "optional" as kind, token, pattern:
            return (s.Bind if kind == "bind" else s.Optional)(*at, name(token), pattern)
        case "attribute", token, value:
            return s.Attribute(*at, token.strip("`"), value)
        case "rest", token:
            return s.Rest(*at, name(token))
        case "fires" | "skips" as kind, outputs:
            return s.Example(*at, kind == "fires", outputs)
        case ("pattern" as kind, token, parameters, body, clauses) | (
            "define" as kind,
            token,
            parameters,
            clauses,
            body,
        ):
            names, defaults = parameters or ([], [])
            return s.Definition(*at, kind == "pattern", name(token), names, defaults, desugar.clauses(clauses), body)
        case "op", token, arguments, tags, results:
            return s.Declaration(*at, node(token, arguments), tags or [], results or [])
        case "target", given:
            return s.TargetLine(*at, given or [])
        case "legality", word, items, clauses:
            return s.Legality(*at, word == "legal", items, desugar.clauses(clauses))
        case "dialect", left, right:
            return s.DialectLine(*at, left, right)
        case "rule", token, tags, loops, left, clauses, right, examples:
            return s.RuleText(*at, str(token), tags or [], loops, left, desugar.clauses(clauses), right, examples)
        case "bare_rule", left, clauses, right, examples:
            return s.RuleText(*at, None, [], [], left, desugar.clauses(clauses), right, examples)
    return _PLAIN[tree.data](*at, *parts)


_PLAIN = {
    kind.__name__.lower(): kind
    for kind in (s.Index, s.Slice, s.Splat, s.Loop, s.Where, s.Let, s.Guard, s.Assume, s.Use)
}


def _keyword_of(default: s.Attribute) -> s.Name:
    return s.Name(default.source, default.start, default.start + len(default.name), default.name)


def _literal(token: Token, at: Syntax) -> int | float | str:
    try:
        if token.type == "STRING":
            return ast.literal_eval(token) if "\\" in token else token[1:-1]
        if not token.isdigit():
            return float(token)
        if int(token).bit_length() <= limits.INTEGER_BITS:
            return int(token)
    except (ValueError, SyntaxError):
        pass
    raise RuleError(at, "this string has a bad escape" if token.type == "STRING" else "this number is too large")
