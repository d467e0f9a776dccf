"""The rewrites that are written in Python, as they look beyond a bounded neighbourhood."""

from pkgutil import resolve_name

from rewrite.engine import Step

STEPS = {
    "fold": "rewrite.steps.fold:Fold",
    "cse": "rewrite.steps.cse:MergeEqual",
    "prune": "rewrite.steps.prune:Prune",
    "inline": "rewrite.steps.inline:Inline",
    "bounds": "rewrite.steps.bounds:Bounds",
    "control": "rewrite.steps.control:DropNeedlessEdges",
    "unorder": "rewrite.steps.control:DropAllEdges",
    "switches": "rewrite.steps.switches:TakeBranch",
    "bodies": "rewrite.steps.bodies:CarryBodies",
    "lists": "rewrite.steps.lists:TypeLists",
}


def step_class(name: str) -> type[Step]:
    return resolve_name(STEPS[name])
