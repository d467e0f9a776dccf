"""Names with wildcards."""

import re

import numpy as np

from rewrite.support.wildcards import captures, filled


def test_it_agrees_with_a_lazy_regular_expression():
    random = np.random.default_rng(0)
    for _ in range(2000):
        pattern, name = ("".join(random.choice(list(letters), random.integers(7))) for letters in ("a.[**", "a.["))
        expected = re.fullmatch("(.*?)".join(map(re.escape, pattern.split("*"))), name)
        assert captures(pattern, name) == (expected and list(expected.groups()))
        assert not expected or filled(pattern, captures(pattern, name)) == name
