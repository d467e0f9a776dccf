"""What `--feed` adds to half precision: measured ranges, and a search for the nodes that cost the most accuracy."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from math import inf, isfinite

from rewrite.backends.base import Arrays, CannotRun
from rewrite.conversion.precision.half.conversion import Conversion
from rewrite.conversion.precision.half.retyping import Narrowing
from rewrite.graph.nodes import Node, Value
from rewrite.graph.order import detached_nodes
from rewrite.pipeline import Pipeline
from rewrite.rewriting.edit import Edit, Update
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.rewriter import Hooks, Rewriter
from rewrite.support import resources
from rewrite.verify.lossy.rounding import Rounded
from rewrite.verify.lossy.signal import ratios
from rewrite.verify.running.executable import Executable

_MARGIN = 3  # decibels to spare, for inputs other than those given
_MOST_SPLITS = 48  # each takes two runs
_SEARCHED_BYTES = 4 << 30  # a large model gets fewer: their number times its size is at most this

Group = tuple[Node, ...]


class Calibration:
    """Runs the pipeline's model, as it is just before its precision is lowered, on the user's inputs."""

    def __init__(
        self, pipeline: Pipeline, feeds: Sequence[Arrays], snr: float, progress: Callable[[str], None]
    ) -> None:
        self._pipeline, self._feeds, self._progress = pipeline, feeds, progress
        self._allowed = _noise(snr + _MARGIN)
        self._can_run = True

    def peaks(self) -> dict[Value, float]:
        """The largest magnitude of each float32 value of the main graph, if that is finite."""
        self._progress("measuring ranges")
        model = self._pipeline.model
        if not any(value.dtype == "float32" and not value.tensor for value in model.values()):
            return {}
        with resources.temporary_space(), _Peaks(model, self._pipeline, seeded=True) as probe:
            try:
                runs = [list(probe.run(feed).values()) for feed in self._feeds]
            except CannotRun as error:
                model.note(f"Ranges were estimated and not measured, as ONNX Runtime cannot run the model: {error}")
                self._can_run = False
                return {}
        peaks = {value: max(float(a.max(initial=0)) for a in arrays) for value, *arrays in zip(probe.observed, *runs)}
        return {value: peak for value, peak in peaks.items() if isfinite(peak)}

    def noisiest(self, conversion: Conversion) -> list[Node]:
        """Few nodes that, if they stay in float32 too, leave the outputs accurate enough."""
        if not self._can_run:
            return []
        with resources.temporary_space(), ExitStack() as stack:
            original = stack.enter_context(Rounded(self._pipeline.model, self._pipeline, seeded=True))
            expected, runs = [original.run(feed) for feed in self._feeds], [original]
            original.unload()

            def noise_of(halves: Collection[Node]) -> float:
                """The share of the signal's power that is noise, in the worst output, if just these are converted."""
                self._progress(f"calibrating: trial {len(runs)}")
                trial = _Trial.like(runs[min(len(runs) - 1, 1)], original.model)  # the first writes the weights
                trial.conversion, trial.halves = conversion, halves
                runs.append(stack.enter_context(trial))
                try:
                    found = [ratios(old, trial.run(feed), original.model) for feed, old in zip(self._feeds, expected)]
                except CannotRun:  # a size may rest on the numbers
                    return _noise(-inf)
                finally:
                    trial.close() if len(runs) > 2 else trial.unload()
                return _noise(min((ratio for each in found for ratio in each.values()), default=inf))

            return self._search(conversion, noise_of)

    def _search(self, conversion: Conversion, noise_of: Callable[[Collection[Node]], float]) -> list[Node]:
        """Group the nodes by operator, and halve the noisy groups again and again. Their noises roughly add up."""
        if noise_of(plan := conversion.plan()) <= self._allowed:
            return []
        by_operator = (tuple(node for node in plan if node.op == op) for op in dict.fromkeys(node.op for node in plan))
        noises = {group: noise_of(group) for group in by_operator}

        def ranking() -> tuple[list[Group], int]:
            """The groups by noise per node, and how many of the first must stay."""
            groups = sorted(noises, key=lambda group: -noises[group] / len(group))
            rests = (sum(map(noises.__getitem__, groups[count:])) for count in range(1, len(groups) + 1))
            return groups, next(count for count, rest in enumerate(rests, 1) if rest <= self._allowed)

        affordable = _SEARCHED_BYTES // max(self._pipeline.model.format.stored_bytes, 1)
        for _ in range(min(affordable, _MOST_SPLITS)):
            groups, count = ranking()
            if len(group := max(groups[:count], key=len)) == 1:
                break
            del noises[group]
            noises.update({part: noise_of(part) for part in (group[: len(group) // 2], group[len(group) // 2 :])})
        groups, count = ranking()
        while True:
            kept = [node for group in groups[:count] for node in group]
            if count >= len(groups) or noise_of(conversion.plan(set(kept))) <= self._allowed:
                return kept
            count += 1 + count // 4


def _noise(decibels: float) -> float:
    return 10 ** (-max(decibels, -100) / 10)


class _Peaks(Executable):
    """Computes the largest magnitude of each of the `observed` values, in place of the outputs."""

    def _instrument(self, editor: Editor) -> None:
        dialect, graph = editor.dialects["onnx"], editor.model.graph
        copies = dict(zip(self.model.graph.inputs, graph.inputs))
        copies |= {v: copy for node in self.model.graph.nodes for v in node.outputs if (copy := self.counterpart(v))}
        self.observed = [value for value in copies if value.dtype == "float32" and value.readers]
        magnitudes = [dialect.build("Abs", [copies[value]], {}, 1).outputs[0] for value in self.observed]
        self.outputs = [dialect.build("ReduceMax", [value], {}, 1).outputs[0] for value in magnitudes]
        editor.commit(Edit(graph.sink, built=detached_nodes(self.outputs), updated={graph.sink: Update(self.outputs)}))
        editor.infer_types()


class _Trial(Rounded):
    """The model with some nodes in half precision."""

    conversion: Conversion
    halves: Collection[Node]

    def _instrument(self, editor: Editor) -> None:
        conversion = self.conversion
        copies = dict(zip(self.model.graph.walk(), editor.model.graph.walk()))
        narrowing = Narrowing(Rewriter(editor, Hooks()), conversion.dialect, conversion.dtype, conversion.weights)
        narrowing.run([copies[node] for node in self.halves])
        super()._instrument(editor)
