"""Searches for made-up inputs that the original model accepts, with two numbers for each open size."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from rewrite.backends.base import CannotLoad, CannotRun
from rewrite.errors import InputError
from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.graph.sizes import unknown
from rewrite.options import Options
from rewrite.pipeline import Pipeline
from rewrite.verify.baseline import Baseline
from rewrite.verify.executable import Executable, InputShapes
from rewrite.verify.input_generation import InputGenerator
from rewrite.verify.input_sizes import FreeSizes, Sizes
from rewrite.verify.samples import Sampler

_RANKS = (4, 3, 2, 1, 5, 0)  # to try for an input whose rank is unknown
_MOST_INPUT_ELEMENTS = 1 << 27
_MOST_ELEMENTS = 1 << 28  # in one value that the model computes, unless no sizes give fewer
_MOST_FAILURES = 24


class Trials:
    """The original's results on made-up inputs."""

    def __init__(self, original: Executable) -> None:
        """Raises InputError if the model accepts none, and CannotLoad if the backend refuses an ONNX model."""
        self.baselines: list[Baseline] = []
        self.fixed: dict[str, int] = {}  # open sizes for which the graph allows one number alone
        self.stuck: dict[str, int] = {}  # those for which no second number was found, though there may be one
        self._original, self._sampler = original, Sampler()
        self._failures: list[Exception] = []
        self._tried: list[InputShapes] = []
        for model in _with_ranks(original):
            self._search(FreeSizes(model))
            if self.baselines:
                return
        if not self._failures:
            raise InputError(f"--verify makes up at most {_MOST_INPUT_ELEMENTS:,} numbers; give inputs with --feed")
        raise InputError(f"the original model fails on made-up inputs; --feed can give real ones: {self._failures[0]}")

    def _search(self, free: FreeSizes) -> None:
        seen: defaultdict[str, set[int]] = defaultdict(set)
        accepted: list[Sizes] = []
        most_failures = len(self._failures) + _MOST_FAILURES

        def news(sizes: Sizes) -> int:
            """How many of the sizes that still need a number would get one."""
            return sum(len(seen[name]) < 2 and sizes[atoms[0]] not in seen[name] for name, atoms in free.named.items())

        def attempt(candidates: list[Sizes]) -> None:
            pending = [(free.cost(sizes), sizes) for sizes in candidates]
            limit = max(_MOST_ELEMENTS, min((4 * cost.excess for cost, _ in pending), default=0))
            while pending and len(self._failures) < most_failures:
                pending.sort(key=lambda pair: (*pair[0][:2], pair[0].excess > 0, -news(pair[1]), pair[0].excess))
                cost, sizes = pending.pop(0)
                is_wanted = not accepted or (news(sizes) and not cost.is_refused)
                if is_wanted and cost.excess <= limit and self._run_at(free.shapes(sizes)):
                    accepted.append(sizes)
                    for name, atoms in free.named.items():
                        seen[name].add(sizes[atoms[0]])

        attempt(free.presets())
        for name in free.named if accepted else ():
            if len(seen[name]) < 2:
                attempt(variations := free.variations(accepted[0], name))
                if len(seen[name]) < 2:
                    (self.stuck if variations else self.fixed)[name] = min(seen[name])

    def _run_at(self, shapes: InputShapes) -> bool:
        """Add baselines of these shapes, and say whether the model accepts them."""
        if shapes in self._tried or sum(map(prod, shapes.values())) > _MOST_INPUT_ELEMENTS:
            return False
        self._tried.append(shapes)
        try:
            self.baselines += self._baselines_at(shapes)
            return True
        except (CannotRun, InputError) as error:  # another format may have no lowering at these sizes
            if isinstance(error, CannotLoad) and self._original.model.format.dialect == "onnx":
                raise
            self._failures.append(error.with_traceback(None))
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
