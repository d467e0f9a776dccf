"""Checking a rule as it fires: what it matched and what it built run side by side on random inputs."""

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache

import numpy as np

from rewrite.dialects import Rulebook
from rewrite.editor import Edit
from rewrite.errors import CheckFailed
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import uninserted, upstream_first
from rewrite.graph.sizes import Size, is_static
from rewrite.graph.tensor import SMALL, Tensor, is_float
from rewrite.language.rule import Rule
from rewrite.log import Verdict
from rewrite.ops.onnx.schemas import RANDOM
from rewrite.runtime import CannotRun, Runner, fragment
from rewrite.verify import samples
from rewrite.verify.compare import difference, jiggle, precision

_SIZES = 3  # how many sets of sizes to try where some are dynamic
_FEW_FLOATS = 64  # bytes: more than this is a weight, whose numbers do not make another kind of match
_FED_TYPES = ("float16", "float32", "float64")


class _NotChecked(Exception):
    pass


class FragmentCheck:
    def __init__(self, book: Rulebook) -> None:
        self.book = book
        self._verdicts: dict[Hashable, Verdict] = {}
        self._runner = lru_cache(16)(Runner)  # matches that differ in their numbers alone share one

    def __call__(self, rule: Rule, edit: Edit) -> Verdict:
        if "unchecked" in rule.tags:
            return Verdict(False, "it is tagged [unchecked]")
        if rule.is_lowering:
            return Verdict(False, "it is a lowering")
        inside = {*edit.matched, *edit.built}
        old, new = list(edit.replaced), list(edit.replaced.values())
        nodes = upstream_first(
            [value.producer for value in (*old, *new) if value.producer in inside], inside.__contains__
        )  # type: ignore[misc]
        reads = [*(value for node in nodes for value in node.inputs if value), *new]
        leaves = list(dict.fromkeys(value for value in reads if value.producer not in inside))
        kind = (rule, _kind(nodes, leaves, new))
        if kind not in self._verdicts:
            try:
                fault = self._compare(nodes, leaves, old, new, rule.tags.get("tolerance"))
            except _NotChecked as reason:
                self._verdicts[kind] = Verdict(False, str(reason))
            else:
                if fault:
                    raise CheckFailed(_message(rule, edit.root, fault))
                self._verdicts[kind] = Verdict(True)
        return self._verdicts[kind]

    def _compare(
        self, nodes: list[Node], leaves: list[Value], old: list[Value], new: list[Value], tolerance: float | None
    ) -> str | None:
        dynamic = any(not is_static(leaf.shape) or leaf.contents is not None for leaf in leaves)
        has_integers = any(not leaf.tensor and leaf.dtype and not is_float(leaf.dtype) for leaf in leaves)
        done, tried, reason = 0, set(), "its inputs are too large"
        for guess in samples.guesses():
            stand_ins = samples.concrete(leaves, guess)
            if stand_ins is None:
                continue
            shapes = tuple(value.shape for value in stand_ins)
            if (shapes, has_integers and guess.integers) in tried:
                continue
            tried.add((shapes, has_integers and guess.integers))
            twins = self._as_onnx(nodes, dict(zip(leaves, stand_ins)))
            try:
                before, after = (_Side([twins[value] for value in side], self) for side in (old, new))
                if fault := _run_both(before, after, guess, tolerance):
                    given = [
                        f"{value}: {value.dtype}{list(value.shape or ())}" for value in stand_ins if not value.tensor
                    ]
                    return f"{fault}, for random {', '.join(given)}" if given else fault
            except CannotRun as error:
                reason = f"ONNX Runtime cannot run what it matched: {error}"
                if error.lacks_kernel:
                    break
                continue
            done += 1
            if done == (_SIZES if dynamic else 1):
                break
        if not done:
            raise _NotChecked(reason)
        return None

    def _as_onnx(self, nodes: list[Node], twins: dict[Value, Value]) -> dict[Value, Value]:
        """Copy the nodes onto the stand-ins, lowering those of another dialect."""
        book = self.book
        for node in nodes:
            inputs = [value and twins[value] for value in node.inputs]
            outputs = [Value("" if value.name == "" else None) for value in node.outputs]
            twin = Node(node.dialect, node.op, inputs, outputs, node.attributes, source=node.source)
            if node.op in book.onnx.declared and node.dialect == "onnx":
                raise _NotChecked(f"ONNX Runtime does not have {node.op}")
            if node.dialect == "onnx":
                book.onnx.refresh(twin)
                twins.update(zip(node.outputs, outputs))
                continue
            book.own.view(twin)
            if not (lowered := book.meaning.lower(twin)):
                raise _NotChecked(f"this {node.op} has no lowering to ONNX")
            twins.update({value: lowered.get(output, output) for value, output in zip(node.outputs, outputs)})
        return twins


class _Side:
    """One side of a rule, as a model whose inputs are the random values and the floating-point constants."""

    def __init__(self, outputs: list[Value], check: FragmentCheck) -> None:
        self.outputs, self.nodes, self.check = outputs, uninserted(outputs), check
        onnx = check.book.onnx
        if any(node.op in RANDOM or (node.op == "Dropout" and not onnx.is_pure(node)) for node in self.nodes):
            raise _NotChecked("its results are random")
        if any(node.dialect != "onnx" for node in self.nodes):
            raise _NotChecked("one of its outputs has no lowering to ONNX")
        reads = dict.fromkeys([*(value for node in self.nodes for value in node.reads()), *outputs])
        self.inputs = [v for v in reads if v.producer is None and (v.tensor is None or v.dtype in _FED_TYPES)]

    def run(self, arrays: dict[Value, np.ndarray]) -> list[np.ndarray]:
        if not hasattr(self, "_runner"):
            self._runner = self.check._runner(
                fragment(self.nodes, self.inputs, self.outputs, self.check.book.onnx.opset)
            )
        return self._runner.run({str(slot): arrays[value] for slot, value in enumerate(self.inputs)})


def _run_both(before: _Side, after: _Side, guess: samples.Guess, tolerance: float | None) -> str | None:
    random = np.random.default_rng(0)
    inputs = dict.fromkeys([*before.inputs, *after.inputs])
    constants = {value: np.array(value.tensor.array(), order="C") for value in inputs if value.tensor}
    epsilon = precision([value.dtype for node in before.nodes for value in (*node.reads(), *node.outputs)])
    elements = sum(np.prod(value.shape) for value in inputs if not value.tensor)  # type: ignore[arg-type]
    for wide in (False, True) * (4 if 0 < elements < 16 else 1):  # a few numbers could agree by luck
        arrays = {value: samples.draw(value, random, guess.integers, wide) for value in inputs if not value.tensor}
        arrays |= constants
        expected = before.run(arrays)
        try:
            actual = after.run(arrays)
        except CannotRun as error:
            if error.lacks_kernel:
                raise _NotChecked(f"ONNX Runtime cannot run what it built: {error}") from None
            return f"what it built fails to run ({error})"

        @cache
        def jiggled(arrays: tuple = tuple(arrays.items())) -> list[list[np.ndarray]]:
            return [before.run({value: jiggle(array, epsilon, random) for value, array in arrays}) for _ in range(4)]

        for slot, pair in enumerate(zip(expected, actual)):
            if fault := difference(*pair, epsilon, tolerance, lambda: [run[slot] for run in jiggled()]):  # noqa: B023
                return fault
    return None


def _kind(nodes: Sequence[Node], leaves: Sequence[Value], results: Sequence[Value]) -> Hashable:
    """Equal for matches whose operators, attributes, types, shapes and small constants are."""
    numbers = {value: n for n, value in enumerate([*leaves, *(value for node in nodes for value in node.outputs)])}
    unknowns: dict[Size, str] = {}

    def size_key(size: object) -> Hashable:
        return unknowns.setdefault(size, f"{len(unknowns)}:{size}") if isinstance(size, Size) else size

    def leaf_key(leaf: Value) -> Hashable:
        if leaf.tensor and leaf.tensor.nbytes <= (_FEW_FLOATS if is_float(leaf.dtype) else SMALL):
            return leaf.tensor.key
        contents = () if leaf.contents is None else leaf.contents.flat
        return leaf.dtype, bool(leaf.tensor), leaf.shape and tuple(map(size_key, leaf.shape)), *map(size_key, contents)

    def node_key(node: Node) -> Hashable:
        settings = [(k, v.key if isinstance(v, Tensor) else repr(v)) for k, v in node.attributes.items()]
        return node.op, len(node.outputs), *settings, *map(numbers.get, node.inputs)  # type: ignore[arg-type]

    return *map(leaf_key, leaves), *map(node_key, nodes), *map(numbers.get, results)


def _message(rule: Rule, node: Node, fault: str) -> str:
    text = rule.text
    return (
        f"rule {rule.name} ({text.source.path}:{text.line}) is wrong at {node}: {fault}\n{text.quote()}\n"
        "If it approximates, say how closely with [tolerance=...]; if it changes results on purpose, tag it [unchecked]."
    )
