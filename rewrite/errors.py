"""The errors that reach users, and the exceptions with which a rewrite backs out."""


class RewriteError(Exception):
    """A failure that the user can act on. The command line prints it and exits with `status`."""

    status = 2


class InputError(RewriteError):
    """A model, rule file or option cannot be used."""


class CheckFailed(RewriteError):
    """The input was usable, but a rule was wrong, rules looped, or the result fell short."""

    status = 1


class WrongRule(CheckFailed):
    """The two sides of a user's rule differ on some input."""

    def __init__(self, message: str, counterexample: str) -> None:
        super().__init__(message)
        self.counterexample = counterexample


class Declined(Exception):
    """A replacement cannot be made. The graph stays as it is and the reason is logged."""


class OpsetTooOld(Declined):
    """The replacement has an operator that the model's opset does not."""

    def __init__(self, op: str, needed: int, opset: int) -> None:
        super().__init__(f"{op} needs opset {needed}, and the model has opset {opset}")
        self.op, self.needed = op, needed


class TooMuchGrowth(Declined):
    """The replacement's constants do not fit the growth budget."""

    def __init__(self, added_bytes: int) -> None:
        super().__init__(f"it would add {added_bytes:,} bytes of constants, which is more than --max-growth leaves")
        self.added_bytes = added_bytes


class Unknown(Exception):
    """An answer depends on something that is not known before the model runs."""


class UnknownSize(Unknown):
    """An answer depends on a size or a rank, which fixing the inputs' shapes may settle."""


class SizeNeeded(Declined):
    """The replacement needs a size as a number, and the model leaves it open."""
