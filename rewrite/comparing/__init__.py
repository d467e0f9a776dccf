"""`rewrite diff`: comparing two models by their structure."""
