"""Hunting for an input on which the two sides of a rewrite differ."""
