"""Searches for made-up inputs that the original model accepts, with two numbers for each open size."""

from collections.abc import Iterator
from math import prod

from rewrite.backends.base import CannotLoad, CannotRun
from rewrite.errors import InputError
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.sizes import unknown
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.verify.inputs.numbers import InputGenerator
from rewrite.verify.inputs.sizes import Cost, FreeSizes, Sizes
from rewrite.verify.outputs.baseline import Baseline
from rewrite.verify.running.executable import Executable, InputShapes
from rewrite.verify.samples import Sampler

_RANKS = (4, 3, 2, 1, 5, 0)  # to try for an input whose rank is unknown
_MOST_INPUT_ELEMENTS = 1 << 27
# Elements in one value that the model computes. A model whose values are always large may exceed them.
_MODEST_ELEMENTS, _MOST_ELEMENTS = 1 << 24, 1 << 28
_MOST_FAILURES = 24


class InputSearch:
    """The original's results on made-up inputs."""

    def __init__(self, original: Executable) -> None:
        """Raises InputError if the model accepts none, and CannotLoad if no input could help."""
        self.baselines: list[Baseline] = []
        self.fixed: dict[str, int] = {}  # open sizes for which the graph allows one number alone
        self.stuck: dict[str, int] = {}  # those for which no second number was found, though there may be one
        self._original, self._sampler = original, Sampler()
        reasons = []
        for model in _with_ranks(original):
            self._search(FreeSizes(model))
            if self.baselines:
                return
            reasons += self._failures
        if not reasons:
            raise InputError(f"--verify makes up at most {_MOST_INPUT_ELEMENTS:,} numbers; give inputs with --feed")
        raise InputError(f"the original model fails on made-up inputs; --feed can give real ones: {reasons[0]}")

    def _search(self, free: FreeSizes) -> None:
        self._free, self._is_hopeless = free, False
        self._failures: list[str] = []
        self._tried: list[InputShapes] = []
        self._accepted: list[Sizes] = []
        self._attempt(free.presets())
        for name in free.named if self._accepted else ():
            if len(self._numbers(name)) < 2:
                self._attempt(variations := free.variations(self._accepted[0], name))
                if len(numbers := self._numbers(name)) < 2:
                    (self.stuck if variations else self.fixed)[name] = min(numbers)

    def _attempt(self, candidates: list[Sizes]) -> None:
        """Run at each of the candidates that would give some size a number that it needs, the most promising first."""
        pending = [(self._free.cost(sizes), sizes) for sizes in candidates]
        least = min((cost.largest for cost, _ in pending if not cost.is_refused), default=0)
        modest, most = max(_MODEST_ELEMENTS, 4 * least), max(_MOST_ELEMENTS, 4 * least)

        def priority(candidate: tuple[Cost, Sizes]) -> tuple[int, ...]:
            cost, sizes = candidate
            return cost.is_refused, cost.has_empty_value, max(cost.largest, modest), -self._new_numbers(sizes)

        while pending and len(self._failures) < _MOST_FAILURES and not self._is_hopeless:
            pending.sort(key=priority)
            cost, sizes = pending.pop(0)
            is_wanted = not self._accepted or (self._new_numbers(sizes) and not cost.is_refused)
            if is_wanted and cost.largest <= most and self._run_at(self._free.shapes(sizes)):
                self._accepted.append(sizes)

    def _numbers(self, name: str) -> set[int]:
        """The numbers at which a size has run."""
        return {sizes[self._free.named[name][0]] for sizes in self._accepted}

    def _new_numbers(self, sizes: Sizes) -> int:
        """To how many of the sizes that still need another number these would give one."""
        seen = ((self._numbers(name), sizes[atoms[0]]) for name, atoms in self._free.named.items())
        return sum(len(numbers) < 2 and number not in numbers for numbers, number in seen)

    def _run_at(self, shapes: InputShapes) -> bool:
        """Add baselines of these shapes, and say whether the model accepts them."""
        if shapes in self._tried or sum(map(prod, shapes.values())) > _MOST_INPUT_ELEMENTS:
            return False
        self._tried.append(shapes)
        try:
            self.baselines += self._baselines_at(shapes)
            return True
        except CannotRun as error:
            if self._original.never_loads(error):
                raise
            self._failures.append(str(error))
        except InputError as error:  # there is no lowering; if the reason is the same again, sizes are not to blame
            self._is_hopeless = not self._accepted and str(error) in self._failures
            self._failures.append(str(error))
        return False

    def _baselines_at(self, shapes: InputShapes) -> list[Baseline]:
        generator = InputGenerator(self._original.as_onnx(shapes), shapes, self._sampler)
        baselines, failures = [], []
        for style in generator.styles():
            for feed in generator.feeds(style):
                try:
                    baselines.append(Baseline(self._original, feed))
                except CannotLoad:
                    raise
                except CannotRun as error:
                    failures.append(error)
            if baselines:
                return baselines
        raise failures[-1]


def _with_ranks(original: Executable) -> Iterator[Model]:
    """The model with symbolic sizes, in ONNX if possible. It comes once for each guess at unknown ranks."""
    try:
        model = original.as_onnx({})
    except InputError:  # it may be lowered once its sizes are fixed
        model = original.model
    inputs = [value for value in model.graph.inputs if value not in model.defaults]
    if untyped := [str(value) for value in inputs if value.dtype is None]:
        raise InputError(f"--verify cannot tell the type of {', '.join(untyped)}; give inputs with --feed")
    unranked = {value.name for value in inputs if value.shape is None}
    if not unranked:
        yield model
        return
    for rank in _RANKS:
        clone = clone_model(model)
        editor = Pipeline(clone, [], Options()).editor
        guessed = (value for value in clone.graph.inputs if value.name in unranked)
        editor.set_input_shapes({value: tuple(unknown() for _ in range(rank)) for value in guessed})
        editor.infer_types()
        yield clone
