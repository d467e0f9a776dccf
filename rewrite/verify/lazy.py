"""Importing the check of users' rules only when one of them first fires."""

from collections.abc import Callable
from functools import cache

from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import Verdict
from rewrite.rulebook import Rulebook

Check = Callable[[Rule, Edit], Verdict]


def check_lazily(book: Rulebook) -> Check:
    @cache
    def checker() -> Check:
        from rewrite.verify.rule_check import RuleCheck

        return RuleCheck(book)

    return lambda rule, edit: checker()(rule, edit)
