"""The stages of a run, which `pipeline.py` puts in order."""
