"""Importing the check of users' rules only when one of them first fires."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from rewrite.language.rule import Rule
from rewrite.rewriting.edit import Edit
from rewrite.rewriting.log import BUILT_IN, Verdict
from rewrite.rulebook import Rulebook

Check = Callable[[Rule, Edit, Mapping[str, Any]], Verdict]


def check_lazily(rulebook: Rulebook) -> Check:
    """A check of users' rules that imports and builds the real one on its first call."""

    @cache
    def checker() -> Check:
        from rewrite.verify.hunt.rule_check import RuleCheck

        return RuleCheck(rulebook)

    return lambda rule, edit, names: BUILT_IN if rule.builtin else checker()(rule, edit, names)
