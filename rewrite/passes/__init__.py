"""The rewrites that are written in Python, because they look beyond a bounded neighbourhood."""
