"""What a run did."""

from collections import Counter

from rewrite.graph.model import Model
from rewrite.log import Log


class Report:
    def __init__(self, log: Log, before: Counter[str], model: Model) -> None:
        self.log, self.before, self.after, self.notes = log, before, model.operator_counts(), model.notes
        self.fired = Counter(firing.name for firing in log.firings)

    def __str__(self) -> str:
        lines = [f"{count:6} {name}" for name, count in self.fired.most_common()]
        declined = Counter((decline.name, decline.reason) for decline in self.log.declines.values())
        lines += [f"declined {count} {name}: {reason}" for (name, reason), count in declined.most_common(20)]
        ops = sorted(self.before + self.after, key=lambda op: -self.after[op])
        lines += [f"{op:24}{self.before[op]:6}{self.after[op]:6}" for op in ops]
        return "\n".join([*lines, f"{'total':24}{self.before.total():6}{self.after.total():6}", *self.notes])
