"""Checks that a rewrite keeps its results, by running both sides.

`hunt/` checks one firing by itself. `verifier.py` checks the whole model: it finds `inputs/`, has `running/` run both
models on them, compares their `outputs/`, and makes sure that this exercised all the `firings/`.
"""
