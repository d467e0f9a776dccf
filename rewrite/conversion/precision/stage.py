"""The stage of a run that lowers an ONNX model's precision."""

from collections.abc import Callable
from dataclasses import dataclass

from rewrite.conversion.widening import WideningDialect
from rewrite.engine import Engine


@dataclass
class Stage:
    """What lowering the precision needs of a run."""

    engine: Engine
    dialect: WideningDialect
    run_rules: Callable[[str], None]  # runs a file of the library to a fixpoint, but for the rules that are skipped

    def quantize(self, dtype: str) -> None:
        """Store the weights as integers of this type."""
        self.run_rules(f"onnx/precision/{dtype}.rules")
