"""The rule language: parse, check, match and build. It names no operator and no file format."""
