"""Computing in float16 or bfloat16, but for what would overflow or lose its digits."""
