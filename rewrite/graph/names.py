"""Making names unique."""

from collections.abc import Iterable


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str | None] = ()) -> None:
        self.taken = set(taken)
        self._last: dict[str, int] = {}

    def claim(self, preferred: str) -> str:
        """Take this name or, if it is taken, the same with a number after it."""
        name = preferred
        while name in self.taken:
            self._last[preferred] = number = self._last.get(preferred, 0) + 1
            name = f"{preferred}_{number}"
        self.taken.add(name)
        return name
