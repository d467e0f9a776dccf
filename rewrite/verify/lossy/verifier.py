"""`--verify` for a run that lowers the precision, and so changes every number a little."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf

from rewrite.backends.base import Arrays, CannotRun
from rewrite.errors import CheckFailed, InputError
from rewrite.graph.nodes import Node
from rewrite.graph.order import running_order
from rewrite.graph.tensor import is_float
from rewrite.pipeline import Pipeline
from rewrite.support.text import shortened
from rewrite.verify.inputs.feeds import Feed, describe
from rewrite.verify.lossy.calibration import Calibration
from rewrite.verify.lossy.rounding import Rounded
from rewrite.verify.lossy.signal import LEAST_SNR, decibels, in_words, ratios
from rewrite.verify.outputs.baseline import Baseline
from rewrite.verify.outputs.difference import Accuracy
from rewrite.verify.running.executable import Executable
from rewrite.verify.verifier import Verifier

_VALUES_AT_ONCE = 32  # so many intermediate values are in memory at a time


class LossyVerifier(Verifier):
    """Judges each output by its signal-to-noise ratio. Given feeds, it also calibrates the conversion on them."""

    executable = Rounded

    def __init__(self, pipeline: Pipeline, feeds: Sequence[Feed], progress: Callable[[str], None]) -> None:
        super().__init__(pipeline, feeds, progress)
        options = pipeline.options
        self.least = LEAST_SNR[str(options.precision)] if options.min_snr is None else options.min_snr
        if self.feeds:
            pipeline.precision.calibration = Calibration(pipeline, self.feeds, self.least, progress)

    def _judge(self, original: Executable, baselines: list[Baseline], _: bool) -> tuple[dict[str, Accuracy], dict]:
        measured: dict[str, list[Accuracy]] = {}
        with Rounded.like(original, self.pipeline.model) as result:
            for baseline in baselines:
                try:
                    actual = result.run(baseline.feed)
                except (CannotRun, InputError) as error:
                    raise CheckFailed(f"--verify: the result fails where the original runs: {error}") from None
                found = ratios(baseline.expected, actual, self.original)
                for name in baseline.expected.keys() - found.keys():
                    baseline.left_out[name] = "a rounding error is enough to change its shape"
                for name, ratio in found.items():
                    if ratio < self.least:
                        result.unload()
                        raise CheckFailed(self._fault(name, ratio, baseline.feed))
                for name, accuracy in baseline.accuracy(actual).items():
                    measured.setdefault(name, []).append(accuracy)
        return {name: Accuracy.worst(measures) for name, measures in measured.items()}, {"least_snr": self.least}

    def _fault(self, name: str, ratio: float, feed: Arrays) -> str:
        lines = [f"--verify: {name} {in_words(ratio)}, and {self.least:g} dB are required"]
        lines += [f"  on {shortened(describe(feed))}"] if feed else []
        with suppress(CannotRun, InputError):
            if lost := self._first_loss(feed):
                lines.append(f"The signal is first lost at {lost[0]}, whose result {in_words(lost[1])}.")
        advice = "--keep-float32 exempts nodes, and --min-snr sets another limit."
        return "\n".join([*lines, advice if self.feeds else f"--feed can give real inputs, {advice}"])

    def _first_loss(self, feed: Arrays) -> tuple[Node, float] | None:
        """The first node of the original whose result is too noisy. It tries a few, then those between two."""
        left = {value.name for node in self.pipeline.model.graph.nodes for value in node.outputs if value.readers}
        with Rounded(self.original, self.pipeline) as original:
            typed = original.as_onnx({name: array.shape for name, array in feed.items()})
        floats = {value.name for value in typed.values() if is_float(value.dtype)} & left
        results = (value for node in running_order(self.original.graph) for value in node.outputs)
        suspects, lost = [value for value in results if value.name in floats], None
        while suspects:
            self.progress(f"looking for the fault: {len(suspects):,} values left")
            step = -(-len(suspects) // _VALUES_AT_ONCE)
            positions = range((len(suspects) - 1) % step, len(suspects), step)
            found = self._ratios_of([str(suspects[position].name) for position in positions], feed)
            first = next(((position, r) for position, r in zip(positions, found) if r < self.least), None)
            if first is None:
                break
            position, ratio = first
            lost, suspects = (suspects[position].producer, ratio), suspects[max(position - step + 1, 0) : position]
        return (lost[0], lost[1]) if lost and lost[0] else None

    def _ratios_of(self, names: list[str], feed: Arrays) -> list[float]:
        with Rounded(self.original, self.pipeline, seeded=True, cut=names) as original:
            expected = original.run(feed).values()
            original.unload()
            with Rounded.like(original, self.pipeline.model) as result:
                pairs = zip(expected, result.run(feed).values())
                return [decibels(old, new) if old.shape == new.shape else inf for old, new in pairs]
