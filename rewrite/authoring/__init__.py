"""Help for people who write rules: examples, lints, explanations of misses, listings and a language server."""
