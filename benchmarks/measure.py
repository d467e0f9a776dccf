"""Time and peak memory of whole processes."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

REWRITE = Path(sys.executable).with_name("rewrite")


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s / {self.megabytes:.0f} MB"


def cost(*words):
    """GNU time starts the process, which would otherwise inherit this one's peak memory."""
    start = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{words} failed: {done.stderr[-500:]}")
    return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024)


def side_by_side(commands, runs=3, before_each=lambda name: None):
    """The median cost of each named command. They take turns, so that a noisy moment hits them all."""
    samples = {name: [] for name in commands}
    for _ in range(runs):
        for name, words in commands.items():
            before_each(name)
            samples[name].append(cost(*words))
    return {name: Cost(*map(median, zip(*costs))) for name, costs in samples.items()}


def flags(keywords):
    """The words on a command line for these keywords of `rewrite.apply`."""
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in keywords.items())
    return [str(word) for flag, value in pairs for word in ([flag] if value is True else [flag, value])]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
