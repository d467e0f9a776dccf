"""Comparing the outputs of two models, with room for the rounding that each may have."""
