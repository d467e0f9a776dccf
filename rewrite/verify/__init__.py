"""Running fragments and models, comparing their results, and finding the rule at fault."""

from collections.abc import Callable
from functools import cache

from rewrite.dialects import Rulebook
from rewrite.editor import Edit
from rewrite.language.rule import Rule
from rewrite.log import Verdict

Check = Callable[[Rule, Edit], Verdict]


def check_lazily(book: Rulebook) -> Check:
    """The check of users' rules, which a run of built-in packs never pays for."""

    @cache
    def checker() -> Check:
        from rewrite.verify.fragment import FragmentCheck

        return FragmentCheck(book)

    return lambda rule, edit: checker()(rule, edit)
