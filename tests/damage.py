"""Seeded damage to files. Set MUTATIONS=100 to try a hundred times as many."""

import os

from support import session

import rewrite

MUTATIONS = int(os.environ.get("MUTATIONS", 1))


def mutated(data, random):
    """With a few bytes changed, dropped, repeated, or put in as a large number. Now and then it is cut off."""
    for _ in range(random.randint(1, 2)):
        digits = [place for place, byte in enumerate(data) if byte < 8 or chr(byte).isdigit()]
        at = random.choice(digits) if digits and random.random() < 0.5 else random.randrange(len(data))
        single = [bytes([data[at] ^ 1]), bytes([random.randrange(9)]), random.randbytes(1), b"0", b"7"]
        longer = [b"", b"-1", b"99999999999", data[random.randrange(len(data)) :][:12]]
        data = data[:at] + random.choice(single * 2 + longer) + data[at + random.choice([0, 1, 1, 1, 1, 9]) :]
    return data if random.random() < 0.95 else data[: random.randrange(len(data))]


def outcome(files, copy):
    """Write the model to `copy` and as ONNX, which must load, unless it is refused with a clear error."""
    try:
        rewrite.apply(rewrite.load(*files), output=copy)
        rewrite.apply(rewrite.load(*files), output=copy.with_name("out.onnx"))
    except rewrite.InputError:
        return "refused"
    assert session(copy.with_name("out.onnx")).get_outputs()
    return "written"
