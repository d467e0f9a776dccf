"""The options of a run, parsed from command-line strings or Python values."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from rewrite.conversion.surgery.request import Surgery
from rewrite.dialects.onnx.messages import TYPE_CODES
from rewrite.errors import InputError
from rewrite.rewriting.interface import Interface
from rewrite.support.text import suggestion

Words = str | Iterable[str] | None
Settings = str | Iterable[str] | Mapping[str, Any] | None  # each string is NAME=SETTING
ShapesOption = str | Iterable[str] | Mapping[str, Sequence[int | str | None]] | None

HALF_PRECISIONS, INTEGER_PRECISIONS = ("float16", "bfloat16"), ("int8", "int4")
_USUAL_NAMES = {"half": "float16", "fp16": "float16", "float": "float32", "fp32": "float32", "double": "float64"}


@dataclass
class Options:
    """The options of one run. `parse` takes them as the command line and the Python API give them."""

    interface: Interface = field(default_factory=Interface)
    surgery: Surgery = field(default_factory=Surgery)
    to: str | None = None
    opset: int | None = None
    targets: Sequence[str | PathLike[str]] = ()
    without: Sequence[str] = ()
    skip: Sequence[str] = ()
    keep: Sequence[str] = ()
    forbid: Sequence[str] = ()
    max_growth: int | str | None = None
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    precision: str | None = None
    keep_float32: Sequence[str] = ()  # operators, and names with wildcards
    value_info: bool = True  # whether an ONNX result declares the types that were inferred
    min_snr: float | None = None  # in decibels
    lowerings_only: bool = False  # whether to ignore all other rules, as when a model is only to be run

    @classmethod
    def parse(
        cls,
        *,
        to: str | None = None,
        opset: int | None = None,
        target: str | PathLike[str] | Iterable[str | PathLike[str]] | None = None,
        without: Words = None,
        input_shape: ShapesOption = None,
        inputs: Words = None,
        outputs: Words = None,
        add_outputs: Words = None,
        rename: Settings = None,
        size: Settings = None,
        input_value: Settings = None,
        input_type: Settings = None,
        output_type: Settings = None,
        value_info: bool = True,
        skip: Words = None,
        keep: Words = None,
        forbid: Words = None,
        freeze_initializers: bool = False,
        signature: str | None = None,
        functions: Any = None,
        max_growth: int | str | None = None,
        precision: str | None = None,
        keep_float32: Words = None,
        min_snr: float | None = None,
    ) -> "Options":
        if precision not in (None, *HALF_PRECISIONS, *INTEGER_PRECISIONS):
            raise InputError(f"--precision takes float16, bfloat16, int8 or int4, not {precision!r}")
        if (keep_float32 or min_snr is not None) and not precision:
            raise InputError(f"{'--keep-float32' if keep_float32 else '--min-snr'} needs --precision")
        if min_snr is not None and not -100 <= min_snr <= 200:
            raise InputError(f"--min-snr takes decibels from -100 to 200, not {min_snr}")
        interface = Interface(
            _words(inputs), _words(outputs), _shapes(input_shape), freeze_initializers, signature, _sizes(size)
        )
        surgery = Surgery(
            {old: str(new) for old, new in _in_order(setting_pairs(rename, "--rename takes OLD=NEW")).items()},
            _input_values(input_value),
            _types(input_type, "--input-type"),
            _types(output_type, "--output-type"),
            _words(add_outputs),
        )
        return cls(
            interface,
            surgery,
            to,
            opset,
            targets=[target] if isinstance(target, str | PathLike) else [*(target or ())],
            without=_words(without),
            skip=_words(skip),
            keep=_words(keep),
            forbid=_words(forbid),
            max_growth=max_growth,
            value_info=value_info,
            functions=load_functions(functions),
            precision=precision,
            keep_float32=_words(keep_float32),
            min_snr=min_snr,
        )

    def require_fit(self, dialect: str) -> None:
        """Refuse the options that a model of this dialect cannot take."""
        if self.to not in (None, "onnx", dialect):
            raise InputError(f"a model can be converted to onnx alone, not to {self.to}")
        given = {
            "--opset is": self.opset,
            "--precision is": self.precision,
            "--target and --without are": self.targets or self.without,
            "--rename, --add-outputs, --input-value and the options for types are": self.surgery != Surgery(),
        }
        for subject, is_given in given.items():
            if is_given and "onnx" not in (self.to, dialect):
                raise InputError(f"{subject} for ONNX results")

    def growth_budget(self, stored_bytes: int) -> float:
        """By how many bytes constants may grow."""
        if self.max_growth is None:
            return max(stored_bytes // 100, 4096)
        parsed = re.fullmatch(r"(\d+\.?\d*) *(%|[kmg]?)i?b?", str(self.max_growth).strip().lower())
        if parsed is None:
            raise InputError(f"--max-growth takes a size such as 4096, 64KB, 10MB or 5%, not {self.max_growth!r}")
        return float(parsed[1]) * {"%": stored_bytes / 100, "": 1, "k": 2**10, "m": 2**20, "g": 2**30}[parsed[2]]


def _words(given: Words) -> list[str]:
    texts = [given] if isinstance(given, str) else given or ()
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def setting_pairs(given: Settings, usage: str) -> list[tuple[str, Any]]:
    """Read `A=B,C=D`."""
    if isinstance(given, Mapping):
        return list(given.items())
    return [_split(text, text.rpartition("="), usage) for text in _words(given)]


def _in_order(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Each name's last setting, at the place where it was given, so that it overrides the wildcards before it."""
    settings: dict[str, Any] = {}
    for name, setting in pairs:
        settings.pop(name, None)
        settings[name] = setting
    return settings


def _split(text: str, parts: tuple[str, str, str], usage: str) -> tuple[str, str]:
    name, setting = parts[0].strip(), parts[2].strip()
    if not (name and setting):
        raise InputError(f"{usage}, not {text!r}")
    return name, setting


def _input_values(given: Settings) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    texts = [given] if isinstance(given, str) else given or ()
    return _in_order(_split(text, text.partition("="), "--input-value takes NAME=VALUE") for text in texts)


def _sizes(given: Settings) -> dict[str, int]:
    numbers = _in_order(setting_pairs(given, usage := "--size takes NAME=NUMBER"))
    for name, number in numbers.items():
        if not re.fullmatch(r"\d{1,18}", str(number)):
            raise InputError(f"{usage}, not '{name}={number}'")
    return {name: int(number) for name, number in numbers.items()}


def _types(given: Settings, option: str) -> dict[str, str]:
    """A type is given by its name, or as numpy's."""
    types = _in_order(setting_pairs(given, f"{option} takes NAME=TYPE"))
    names = {name: getattr(dtype, "__name__", str(dtype)) for name, dtype in types.items()}
    known = TYPE_CODES.keys() - {"string"}
    for dtype in set(names.values()) - known:
        hint = suggestion(_USUAL_NAMES.get(dtype, dtype), known)
        raise InputError(f"{option} takes a type such as int32 or float16, not {dtype!r}{hint}")
    return names


def _shapes(given: ShapesOption) -> dict[str, list[int | str]]:
    if isinstance(given, Mapping):
        return {name: ["?" if size is None else size for size in sizes] for name, sizes in given.items()}
    shapes = []
    for text in [given] if isinstance(given, str) else given or ():
        name, equals, sizes = text.rpartition("=")
        if not equals or not all(re.fullmatch(r"-?\d{1,18}|\?|[^\W\d]\w*", size) for size in _words(sizes)):
            raise InputError(f"--input-shape takes NAME=SIZES, as in x=1,3,H,W, not {text!r}")
        shapes.append((name, [int(size) if size.lstrip("-").isdecimal() else size for size in _words(sizes)]))
    return _in_order(shapes)


def load_functions(given: Any) -> dict[str, Callable[..., Any]]:
    """Load users' functions from a Python file's path, a module, a function, or a list of those."""
    if not given:
        return {}
    from rewrite.language.evaluate.user_functions import functions_in

    sources = [given] if isinstance(given, str | PathLike) or not isinstance(given, Iterable) else given
    return {name: function for source in sources for name, function in functions_in(source).items()}
