"""Plumbing that knows nothing of graphs: files, limits and text."""
