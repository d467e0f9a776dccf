"""Symbolic sizes agree with the integers that they stand for."""

import operator
import random

import pytest

from rewrite.graph import sizes

OPERATIONS = [
    *((function, function) for function in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)),
    (sizes.minimum, min),
    (sizes.maximum, max),
]


@pytest.mark.parametrize("seed", range(20))
def test_arithmetic_and_comparisons_hold_for_any_numbers(seed):
    choose = random.Random(seed)
    for _ in range(30):
        unknowns = {sizes.unknown(name): choose.choice([0, 1, 2, 7, 30]) for name in "ab"}
        numbers = {sizes.atom_of(size): number for size, number in unknowns.items()}
        pool = [*unknowns.items(), *((n, n) for n in (-3, 1, 2, 4, 6))]
        for _ in range(6):
            (a, m), (b, n), (symbolic, plain) = choose.choice(pool), choose.choice(pool), choose.choice(OPERATIONS)
            if n == 0 and plain in (operator.floordiv, operator.mod):
                continue
            size, number = symbolic(a, b), plain(m, n)
            assert sizes.substitute(size, numbers.__getitem__) == number
            assert sizes.bounds(size)[0] <= number <= sizes.bounds(size)[1]
            assert sizes.equal(a, b) in (None, m == n)
            assert sizes.at_most(a, b) in (None, m <= n)
            pool.append((size, number))


def test_equal_sizes_are_one_object():
    n, m = sizes.unknown("n"), sizes.unknown("m")
    assert (n * m * 12) // (m * 4) is 3 * n
    assert (n * n - 1) // (n + 1) is n - 1
    assert (n + 1) // 2 // 2 is (n + 1) // 4
    assert sizes.broadcast(sizes.minimum(n, 512), n) is n
    assert sizes.equal(n, m) is None


def test_a_ceiling_decides_only_what_follows_from_it():
    new = sizes.unknown("new")
    past = sizes.Size.of(sizes.atom_of(sizes.unknown("past")).below(10 - new))
    assert sizes.minimum(past + new, 10) == past + new
    assert sizes.minimum(past, 10) == past
    assert [sizes.at_most(size, 10) for size in (past + new + 1, past + 2 * new, past + sizes.unknown())] == [None] * 3


def test_a_deep_nest_prints_short():
    size = sizes.unknown("sequence")
    for limit in range(1000, 1012):
        size = sizes.minimum(size + sizes.unknown("past"), limit)
    assert len(str(size)) < 60
