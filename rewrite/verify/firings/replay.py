"""Rewriting the original again, to look at the model as it was at some firing. Runs are deterministic."""

import gc
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from rewrite.graph.clone import clone_model
from rewrite.graph.model import Model
from rewrite.pipeline import Pipeline
from rewrite.rewriting.log import Firing
from rewrite.rewriting.rewriter import Hooks


def replay(pipeline: Pipeline, original: Model, hooks: Hooks) -> Pipeline:
    gc.collect(0)  # frees the previous copy, which is still in the youngest generation if the collector is off
    return rewrite_again(pipeline, clone_model(original), hooks)


def rewrite_again(pipeline: Pipeline, clone: Model, hooks: Hooks) -> Pipeline:
    again = Pipeline(clone, pipeline.rulebook.sources, pipeline.options, hooks)
    again.log.firings += pipeline.log.firings[: pipeline.prepared_firings]  # the original already has their changes
    again.rewrite()
    return again


def blame(
    pipeline: Pipeline, original: Model, is_wrong: Callable[[Model], bool], progress: Callable[[str], None]
) -> str:
    """Bisect for the first firing that makes the model wrong, and describe it."""
    firings = pipeline.log.firings

    @cache
    def is_wrong_after(count: int) -> bool:
        progress(f"looking for the fault: firing {count:,} of {len(firings):,}")
        return is_wrong(replay(pipeline, original, Hooks(most_firings=count)).model)

    # Try the user's own rules first: they are few, and the most likely to be wrong.
    suspects = [n for n, firing in enumerate(firings, 1) if firing.rule and not firing.rule.builtin]
    first = bisect_left(suspects, True, key=is_wrong_after)
    if first < len(suspects) and not is_wrong_after(suspects[first] - 1):
        count = suspects[first]
    else:
        count = bisect_left(range(len(firings) + 1), True, key=is_wrong_after)
    if 0 < count <= len(firings):
        firing = firings[count - 1]
        return f"The first firing at fault is {count:,} of {len(firings):,}: {describe_fault(firing)}"
    if count == 0 and pipeline.options.opset:
        return f"No rule is at fault: changing the opset to {pipeline.options.opset} is enough to cause it."
    return "No single firing could be found at fault."


def describe_firing(firing: Firing) -> str:
    text = firing.rule.text if firing.rule else None
    where = f" ({text.source.path}:{text.line})" if text else ""
    return f"rule {firing.name}{where} at {firing.place}"


def describe_fault(firing: Firing) -> str:
    """Name a wrong firing, quote its rule, and say what to do."""
    lines = [describe_firing(firing), *([firing.rule.text.quote()] if firing.rule else [])]
    if firing.rule and firing.rule.text.assumptions and not firing.rule.builtin:
        return "\n".join([*lines, "Made-up inputs may break what it assumes; --feed can give real ones."])
    if firing.rule and not firing.rule.builtin:
        return "\n".join([*lines, "If it approximates, say how closely with [tolerance=...]."])
    return "\n".join([*lines, f"This is a fault in rewrite itself. Until it is mended, use --skip {firing.name}."])
