"""Relating the comparison of two models to the firings: which ones it exercised, and which one is at fault."""
