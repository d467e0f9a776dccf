"""The opset and the IR version that a run is asked to write."""

from typing import NamedTuple

from rewrite.conversion.ir_version import lowest_ir_version, trim_imports
from rewrite.dialects.onnx.dialect import OLDEST
from rewrite.dialects.onnx.schemas import NEWEST
from rewrite.errors import CheckFailed, InputError
from rewrite.frontends.onnx.format import OnnxFormat, newest_opset_of
from rewrite.graph.model import Model


class Versions(NamedTuple):
    """Each is None where the model is to keep its own."""

    working_opset: int | None = None  # a lower opset is raised to this before any rule runs
    opset: int | None = None  # a higher opset is lowered to this at the end
    ir_limit: int | None = None

    @classmethod
    def asked(cls, own: int | None, option: int | None, target: int | None, ir_limit: int | None) -> "Versions":
        """What `--opset` and a target's limits come to, for a model of this opset."""
        if option not in (None, own, *range(OLDEST, NEWEST + 1)):
            raise InputError(f"--opset must be from {OLDEST} to {NEWEST}")
        if target and target < OLDEST:
            raise InputError(f"a target's opset must be at least {OLDEST}")
        limits = [limit for limit in (option, target, ir_limit and newest_opset_of(ir_limit)) if limit]
        if not limits:
            return cls()
        last = min(*limits, NEWEST)
        return cls(option or (last if target else None), last, ir_limit)

    def working_at(self, needed: int, own: int) -> "Versions":
        """Versions that write the same opset for a model of its `own`, but let rules work at the one that they need."""
        if needed <= max(own, self.working_opset or 0):
            return self
        written = min(self.opset or NEWEST, max(own, self.working_opset or 0, OLDEST))
        return self._replace(working_opset=needed, opset=written)

    def set_ir_version(self, model: Model) -> None:
        """Give the model the lowest IR version that will do, if any version was asked for."""
        if self.opset and isinstance(model.format, OnnxFormat):
            trim_imports(model)
            model.format.ir_version = lowest_ir_version(model)

    def enforce_ir_limit(self, model: Model) -> None:
        if self.ir_limit and (needed := lowest_ir_version(model)) > self.ir_limit:
            raise CheckFailed(f"the model needs IR version {needed}, and the target reads those up to {self.ir_limit}")
