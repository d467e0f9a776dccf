"""Left sides and clauses, compiled to matchers."""
