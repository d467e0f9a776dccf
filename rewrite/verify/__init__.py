"""Running fragments and models, comparing their results, and finding the rule at fault."""
