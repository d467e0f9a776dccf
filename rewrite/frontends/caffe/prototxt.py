"""A parser and printer for protobuf's text format. It uses no schema, since forks of Caffe add their own fields."""

import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import text_encoding

from rewrite.errors import InputError
from rewrite.support import limits

COMMENT = "#"  # the name of a field that holds a comment

_TOKEN = re.compile(r"""[\w.+-]+|#.*|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|\S""", re.ASCII)
_WORD = re.compile(r"[\w.+-]+", re.ASCII)
_CLOSERS = {"{": "}", "<": ">"}
_BOOLEANS = {"true": True, "True": True, "t": True, "false": False, "False": False, "f": False}


class Word(str):
    """An unquoted value, as it was written: a number, a boolean or an enum name."""

    def meaning(self) -> bool | int | float | str:
        """The Python value that the word denotes."""
        if re.fullmatch(r"-?0[0-7]{1,24}", self):
            return int(self, 8)
        if re.fullmatch(r"-?(\d{1,24}|0[xX][\da-fA-F]{1,24})", self):
            return int(self, 16 if "x" in self.lower() else 10)
        if re.fullmatch(r"(?i)-?((\d++\.?\d*+|\.\d++)(e[+-]?\d++)?f?|inf|infinity|nan)", self):
            return float(re.sub(r"(?<=[\d.])[fF]$", "", self))
        return _BOOLEANS.get(self, str(self))


class Message(list[tuple[str, Any]]):
    """A message's fields as (name, value) pairs, in the order written. A value is a string, a Word or a Message."""

    def all(self, name: str) -> list[Any]:
        return [value for key, value in self if key == name]

    def texts(self, name: str) -> list[str]:
        return [str(value) for value in self._of_type(name, str)]

    def text(self, name: str, default: str = "") -> str:
        return [default, *self.texts(name)][-1]

    def messages(self, name: str) -> list["Message"]:
        return self._of_type(name, Message)

    def message(self, name: str) -> "Message":
        """The submessage with this name. Repeated occurrences are merged, and an absent one is empty."""
        return Message(field for part in self.messages(name) for field in part)

    def numbers(self, name: str, kind: Any = int) -> list[Any]:
        found = [Word(text).meaning() for text in self.texts(name)]
        if not all(isinstance(number, kind | int) for number in found):
            raise InputError(f"{name} must be {'a whole number' if kind is int else 'a number'}")
        return found

    def without(self, *names: str) -> "Message":
        return Message(field for field in self if field[0] not in names)

    def _of_type(self, name: str, kind: type) -> list[Any]:
        values = self.all(name)
        if not all(isinstance(value, kind) for value in values):
            raise InputError(f"{name} must be {'a block in braces' if kind is Message else 'a value, not a block'}")
        return values


def parse(text: str) -> Message:
    """Parse a text message. Raises InputError with a message that starts with the line number."""
    return _Parser(text).message("", 0)


class _Parser:
    """A recursive-descent parser with one token of lookahead. Comments are kept as fields."""

    def __init__(self, text: str) -> None:
        self.text, self.matches = text, _TOKEN.finditer(text)
        self.comments: list[str] = []
        self.token, self.position = "", 0
        self.advance()

    def advance(self) -> str:
        """Move to the next token and return the previous one. The token is empty at the end of the text."""
        passed, self.token = self.token, ""
        for match in self.matches:
            self.position, token = match.start(), match[0]
            if token[0] != COMMENT:
                self.token = token
                break
            self.comments.append(token.rstrip())
        return passed

    def expected(self, what: str) -> InputError:
        line = self.text.count("\n", 0, self.position) + 1
        found = f"found {self.token[:40]!r}" if self.token else "the file ends here, so it may be cut off"
        return InputError(f"line {line}: expected {what}, but {found}")

    def message(self, closer: str, depth: int) -> Message:
        if depth > limits.EXPRESSION_NESTING:
            raise self.expected(f"blocks to nest at most {limits.EXPRESSION_NESTING} deep")
        fields = Message()
        while True:
            while self.comments:
                fields += [(COMMENT, comment) for comment in self.comments]
                self.comments.clear()
            if self.token == closer:
                self.advance()
                return fields
            if not (self.token.isidentifier() and self.token.isascii()):
                raise self.expected(f"a field's name or '{closer}'" if closer else "a field's name")
            name = self.advance()
            if not self.skip(":") and self.token not in ("{", "<", "["):
                raise self.expected(f"':' or '{{' after {name[:40]}")
            if self.skip("["):
                fields += [(name, value) for value in self.items(depth)]
            else:
                fields.append((name, self.value(depth)))
            self.skip(",", ";")

    def skip(self, *tokens: str) -> bool:
        """Consume the current token if it is one of these, and return whether it was."""
        if self.token not in tokens:
            return False
        self.advance()
        return True

    def items(self, depth: int) -> Iterator[Any]:
        while not self.skip("]"):
            yield self.value(depth)
            if not self.skip(",") and self.token != "]":
                raise self.expected("',' or ']'")

    def value(self, depth: int) -> Any:
        if self.token in _CLOSERS:
            return self.message(_CLOSERS[self.advance()], depth + 1)
        if _WORD.match(self.token):
            return Word(self.advance() + self.advance() if self.token == "-" else self.advance())
        parts = []
        while len(self.token) > 1 and self.token[0] in "\"'":
            parts.append(self.advance()[1:-1])
        if not parts:
            raise self.expected("a value" if self.token not in ('"', "'") else "a string that ends on its line")
        if not any("\\" in part for part in parts):
            return "".join(parts)
        try:
            return b"".join(map(text_encoding.CUnescape, parts)).decode()
        except ValueError:
            raise self.expected("the escapes in the string before this to spell UTF-8 text") from None


def render(message: Message) -> str:
    return "".join(_lines(message, ""))


def _lines(message: Message, indent: str) -> Iterator[str]:
    for name, value in message:
        if name == COMMENT:
            yield f"{indent}{value}\n"
        elif isinstance(value, Message):
            yield f"{indent}{name} {{\n"
            yield from _lines(value, indent + "  ")
            yield f"{indent}}}\n"
        elif isinstance(value, Word):
            yield f"{indent}{name}: {value}\n"
        else:
            yield f'{indent}{name}: "{text_encoding.CEscape(value, as_utf8=True)}"\n'
