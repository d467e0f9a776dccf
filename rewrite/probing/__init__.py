"""Fitting a model to a runtime by trying it there: `--runtime`."""
