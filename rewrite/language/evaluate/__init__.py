"""Expressions and right sides: the values of the language, its functions, and building nodes."""
