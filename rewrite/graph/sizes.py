"""Symbolic sizes: integer polynomials over unknowns, floor divisions, minima and broadcasts.

Sizes are interned, so `a == b` means that two are equal for every input. If it is false they may still be equal: use
`equal` or `at_most`, which return None when the answer depends on the input.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from math import gcd, prod
from typing import TypeAlias
from weakref import WeakValueDictionary

from rewrite.support import limits

LARGEST = 2**31 - 1  # no axis is assumed to be longer than this

_LONGEST_TEXT = 48  # characters in a function's arguments, beyond which they are not printed

_serials = count()


class Atom:
    """A factor that is not a polynomial: an unknown, or a function of sizes."""

    __slots__ = ("__weakref__", "arguments", "ceilings", "high", "kind", "low", "name", "serial")

    def __init__(self, kind: str, arguments: Shape, low: int, high: int, name: str = "") -> None:
        self.kind, self.arguments, self.low, self.high, self.name = kind, arguments, low, high, name
        self.serial = next(_serials)
        self.ceilings: Shape = ()  # sizes that an unknown is known not to exceed

    def below(self, ceiling: Dim) -> Atom:
        """A new unknown like this one, which is also known to be at most `ceiling`."""
        atom = Atom("", (), self.low, max(self.low, min(self.high, bounds(ceiling)[1])), self.name)
        atom.ceilings = (*self.ceilings, ceiling)
        return atom

    def __repr__(self) -> str:
        if not self.arguments:
            return self.name or "?"
        if self.kind == "//":
            name, text = "", "//".join(f"({a})" if len(_terms(a)) > 1 else str(a) for a in self.arguments)
        else:
            name, text = self.kind, ", ".join(map(str, self.arguments))
        return f"{name}({text if len(text) <= _LONGEST_TEXT else '...'})"


class Size:
    """A size that is not a known number: an interned polynomial over atoms, with bounds on its value."""

    __slots__ = ("__weakref__", "depth", "high", "low", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.low = self.high = self.depth = 0
        for monomial, factor in terms.items():
            low = high = factor
            for atom in monomial:
                corners = (low * atom.low, low * atom.high, high * atom.low, high * atom.high)
                low, high = min(corners), max(corners)
                self.depth += 1 + sum(a.depth for a in atom.arguments if isinstance(a, Size))
            self.low += low
            self.high += high

    @staticmethod
    def of(atom: Atom) -> Size:
        return _intern({(atom,): 1})

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other) if isinstance(other, int | Size) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if isinstance(other, int | Size) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other) if isinstance(other, int | Size) else NotImplemented

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self) if isinstance(other, int) else NotImplemented

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        words = []
        for monomial, factor in sorted(self.terms.items(), key=lambda term: (not term[0], term[1] < 0)):
            digits = [abs(factor)] if abs(factor) != 1 or not monomial else []
            sign = "+" if factor > 0 else "-"
            words.append(sign + "*".join(map(str, [*digits, *monomial])))
        return "".join(words).removeprefix("+")


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]
Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]

_sizes: WeakValueDictionary[frozenset, Size] = WeakValueDictionary()
_atoms: WeakValueDictionary[tuple, Atom] = WeakValueDictionary()


def unknown(name: str = "", low: int = 0, high: int = LARGEST) -> Size:
    """A size that is related to no other."""
    return Size.of(Atom("", (), low, high, name))


def is_static(shape: Shape | None) -> bool:
    return shape is not None and Size not in map(type, shape)


def bounds(size: Dim) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size.low, size.high)


def atom_of(size: Dim) -> Atom | None:
    """The atom, if the size consists of exactly one."""
    if isinstance(size, Size) and len(size.terms) == 1:
        ((monomial, factor),) = size.terms.items()
        if factor == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def name_of(size: Dim) -> str:
    """The name that a file or a user gave to the size, or nothing."""
    atom = atom_of(size)
    return atom.name if atom else ""


def summands(size: Dim) -> list[Atom]:
    """The unknowns, if the size is a plain sum of unknowns and perhaps a number. Otherwise none."""
    terms = [term for term in _terms(size).items() if term[0]]
    is_plain = all(factor == 1 and len(atoms) == 1 and not atoms[0].arguments for atoms, factor in terms)
    return [atoms[0] for atoms, _ in terms] if is_plain else []


def clamp_limit(clamped: Dim, size: Dim) -> int | None:
    """The number n, if `clamped` is min(size, n) and n is above 1. The two then broadcast only if size <= n."""
    atom = atom_of(clamped)
    if atom is None or atom.kind != "min" or size not in atom.arguments:
        return None
    return next((n for n in atom.arguments if isinstance(n, int) and n > 1), None)


def at_most(a: Dim, b: Dim) -> bool | None:
    """Whether a <= b, or None if that depends on the input."""
    low, high = bounds(b - a)
    if low >= 0 or _is_under_ceiling(a, b) or ((atom := atom_of(a)) and atom.kind == "min" and b in atom.arguments):
        return True
    if (atom := atom_of(b)) and atom.kind == "max" and a in atom.arguments:
        return True
    return False if high < 0 else None


def equal(a: Dim, b: Dim) -> bool | None:
    """Whether a == b, or None if that depends on the input."""
    if a == b:
        return True
    low, high = bounds(a - b)
    return False if low > 0 or high < 0 else None


def shapes_differ(shape: Shape, other: Sequence[Dim | None]) -> bool:
    """Whether two shapes differ for every input. In the second, None stands for any size."""
    return len(shape) != len(other) or any(n is not None and equal(m, n) is False for m, n in zip(shape, other))


def minimum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return a
    if at_most(b, a):
        return b
    (low_a, high_a), (low_b, high_b) = bounds(a), bounds(b)
    return _function("min", (a, b), min(low_a, low_b), min(high_a, high_b), ordered=False)


def maximum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return b
    if at_most(b, a):
        return a
    (low_a, high_a), (low_b, high_b) = bounds(a), bounds(b)
    return _function("max", (a, b), max(low_a, low_b), max(high_a, high_b), ordered=False)


def broadcast(a: Dim, b: Dim) -> Dim:
    """The result of broadcasting two sizes, assuming that they are compatible."""
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    parts = dict.fromkeys(broadcast_parts(a) + broadcast_parts(b))
    kept = [size for size in parts if not _is_clamp_of(size, parts)]
    return kept[0] if len(kept) == 1 else _function("broadcast", tuple(kept), 0, LARGEST, ordered=False)


def broadcast_parts(size: Dim) -> Shape:
    """The sizes that were broadcast to give this one."""
    atom = atom_of(size)
    return atom.arguments if atom and atom.kind == "broadcast" else (size,)


def first_nonzero(a: Dim, b: Dim) -> Dim:
    """Python's `a or b`, for sizes that are not negative. Unknowns with one name are taken to be empty together."""
    first, second = atom_of(a), atom_of(b)
    if first and second and first.name and first.name == second.name:
        return a
    return a if zero_implies_zero(a, b) else _function("or", (a, b), 0, max(bounds(a)[1], bounds(b)[1]))


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if shape and shape != result:
            extra = len(shape) - len(result)
            result = tuple(map(broadcast, (1,) * extra + result, (1,) * -extra + shape))
    return result


def zero_implies_zero(a: Dim, b: Dim) -> bool:
    """Whether b is 0 whenever a is."""
    if a == b or b == 0 or bounds(a)[0] > 0:
        return True
    if isinstance(a, int) or len(a.terms) > 1:
        return False
    (factors,) = a.terms
    return all(atom.low > 0 or all(atom in monomial for monomial in _terms(b)) for atom in factors)


def simpler_of(a: Dim, b: Dim) -> Dim:
    """Of two sizes that are known to be equal, the one with the older atoms, which more values share."""
    return min(a, b, key=lambda size: max((atom.serial for part in _terms(size) for atom in part), default=-1))


def substitute(size: Dim, choose: Callable[[Atom], int]) -> int:
    """Evaluate a size, with `choose` giving the value of each unknown."""

    def value_of(atom: Atom) -> int:
        if not atom.arguments:
            return choose(atom)
        numbers = [substitute(argument, choose) for argument in atom.arguments]
        if atom.kind == "//":
            return numbers[0] // numbers[1]
        if atom.kind == "or":
            return numbers[0] or numbers[1]
        return min(numbers) if atom.kind == "min" or (atom.kind == "broadcast" and 0 in numbers) else max(numbers)

    return sum(factor * prod(map(value_of, monomial)) for monomial, factor in _terms(size).items())


def rises_with(size: Dim) -> Atom | None:
    """The single unknown that the size depends on, if the size is evidently non-decreasing in it."""
    terms = [term for term in _terms(size).items() if term[0]]
    if len(terms) != 1 or len(terms[0][0]) != 1 or terms[0][1] < 0:
        return None
    atom = terms[0][0][0]
    if atom.kind == "//" and isinstance(atom.arguments[1], int):
        return rises_with(atom.arguments[0])
    return None if atom.arguments else atom


def ceil_divide(size: Dim, divisor: int) -> Dim:
    return (size + divisor - 1) // divisor


def product(sizes: Iterable[Dim]) -> Dim:
    return prod(sizes)


def _is_under_ceiling(a: Dim, b: Dim) -> bool:
    """Whether a <= b holds even with one of a's unknowns at its ceiling."""
    return any(bounds(b - a + Size.of(atom) - ceiling)[0] >= 0 for atom in summands(a) for ceiling in atom.ceilings)


def _is_clamp_of(size: Dim, others: dict[Dim, None]) -> bool:
    """Whether the size is like min(n, 512) with n among the others. Broadcasting those gives n, or fails."""
    atom = atom_of(size)
    if atom is None or atom.kind != "min":
        return False
    return any(n in others and bounds(limit)[0] >= 1 for n, limit in (atom.arguments, atom.arguments[::-1]))


def _terms(size: Dim) -> Terms:
    return size.terms if isinstance(size, Size) else {(): size}


def _intern(terms: Terms) -> Size:
    key = frozenset(terms.items())
    return _sizes.get(key) or _sizes.setdefault(key, Size(terms))


def _polynomial(terms: Terms) -> Dim:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if not any(terms):
        return terms.get((), 0)
    size = _intern(terms)
    if size.depth > 8 * limits.SIZE_TERMS or len(terms) > limits.SIZE_TERMS or size.high.bit_length() > 512:
        return unknown(low=0 if size.low >= 0 else -(2**63), high=2**63)
    return size


def _function(kind: str, arguments: Shape, low: int, high: int, ordered: bool = True) -> Dim:
    if low == high:
        return low
    key = (kind, arguments if ordered else frozenset(arguments))
    atom = _atoms.get(key) or _atoms.setdefault(key, Atom(kind, arguments, low, high))
    return _polynomial({(atom,): 1})


@lru_cache(4096)
def _add(a: Size, b: Dim) -> Dim:
    terms = dict(a.terms)
    for monomial, factor in _terms(b).items():
        terms[monomial] = terms.get(monomial, 0) + factor
    return _polynomial(terms)


@lru_cache(4096)
def _multiply(a: Size, b: Dim) -> Dim:
    terms: Terms = {}
    for left, m in a.terms.items():
        for right, n in _terms(b).items():
            monomial = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[monomial] = terms.get(monomial, 0) + m * n
    return _polynomial(terms)


@lru_cache(4096)
def _floor_divide(a: Dim, b: Dim) -> Dim:
    if isinstance(b, int):
        return _divide_by_number(_terms(a), b) if b > 0 else -a // -b if b else unknown()
    if (quotient := _divide_exactly(a, b)) is not None:
        return quotient
    low, high = bounds(a)
    if len(b.terms) == 1:  # the unknowns may cancel though the factor does not
        ((monomial, factor),) = b.terms.items()
        if (quotient := _divide_exactly(a, _polynomial({monomial: 1}))) is not None:
            return quotient // factor
    reach = max(high, -low)
    return _function("//", (a, b), 0 if low >= 0 and b.low >= 0 else -reach, reach)


def _divide_by_number(terms: Terms, divisor: int) -> Dim:
    whole = {monomial: n // divisor for monomial, n in terms.items() if not monomial or n % divisor == 0}
    rest = {monomial: n - whole.get(monomial, 0) * divisor for monomial, n in terms.items()}
    common = gcd(divisor, *(n for monomial, n in rest.items() if monomial))
    numerator, divisor = _polynomial({monomial: n // common for monomial, n in rest.items()}), divisor // common
    if isinstance(numerator, int):
        return _polynomial(whole) + numerator // divisor
    offset = numerator.terms.get((), 0)
    inner = atom_of(numerator - offset)
    if inner and inner.kind == "//" and isinstance(first := inner.arguments[1], int):
        return _polynomial(whole) + (inner.arguments[0] + offset * first) // (first * divisor)
    low, high = numerator.low // divisor, numerator.high // divisor
    return _polynomial(whole) + _function("//", (numerator, divisor), low, high)


def _divide_exactly(a: Dim, b: Dim) -> Dim | None:
    """Polynomial long division, or None if there is a remainder."""

    def leading(size: Dim) -> tuple[Monomial, int]:
        return max(_terms(size).items(), key=lambda term: (len(term[0]), [-atom.serial for atom in term[0]]))

    quotient: Dim = 0
    factors, divisor = leading(b)
    for _ in range(limits.SIZE_TERMS):
        if a == 0:
            return quotient
        monomial, n = leading(a)
        left = list(monomial)
        for atom in factors:
            if atom not in left:
                return None
            left.remove(atom)
        if n % divisor:
            return None
        step = _polynomial({tuple(left): n // divisor})
        quotient, a = quotient + step, a - step * b
    return None
