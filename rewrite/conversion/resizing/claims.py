"""What a resized model must be seen to do. `verify/resized.py` runs it, as only a runtime can tell."""

from collections.abc import Sequence
from typing import NamedTuple

from rewrite.conversion.resizing.batch import Obstacle
from rewrite.conversion.resizing.changes import Change
from rewrite.conversion.resizing.places import Place
from rewrite.graph.model import Model


class SameItems(NamedTuple):
    """In a batch of any size, each item must get what the original gave it."""

    change: Change
    original: Model
    result: Model  # with a free batch
    places: Sequence[Place | None]  # where it is in each output, if that is known
    obstacle: Obstacle | None = None  # why the graph was left as it is, if it was
    suspect: str = ""  # what to blame if the items differ


class Runs(NamedTuple):
    """The result must run if the original does."""

    change: Change
    original: Model
    result: Model  # with numbers for the changed sizes


Claim = SameItems | Runs
