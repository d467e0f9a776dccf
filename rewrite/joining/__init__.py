"""`rewrite join`: one model from two, the second of which reads the first's outputs."""
