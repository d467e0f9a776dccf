"""Keeps the index keys of built-in rules in the cache. With them, a rule that is never tried is never read either."""

from collections.abc import Sequence

from rewrite.language.match.index_key import Head, IndexKey
from rewrite.language.rule import Rule
from rewrite.language.syntax.tree import Source
from rewrite.support import cache

_CODE = ("grammar.lark", "language/syntax/desugar.py", "language/match/index_key.py", "language/rule.py")


def restore_index_keys(rules: Sequence[Rule], sources: Sequence[Source], loop_values: object) -> None:
    """Give each rule the key that it had in an earlier run on these same files and loops, or else store the keys."""
    name = " ".join([rules[0].context.source.name, rules[0].context.target.name, *(each.path for each in sources)])
    texts = cache.checksum("".join(each.text for each in sources).encode())
    key = (cache.code_checksum(*_CODE), name, texts, repr(loop_values), [rule.text.start for rule in rules])
    stored = cache.read(name, key, {"Head": Head, "IndexKey": IndexKey})
    if stored is None:
        cache.write(name, key, [(rule.root_operators, rule.index_key) for rule in rules])
        return
    for rule, (root_operators, index_key) in zip(rules, stored):
        rule.root_operators, rule.index_key = root_operators, index_key
