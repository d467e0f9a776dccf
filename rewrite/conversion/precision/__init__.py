"""`--precision`: computing in 16-bit floats, or storing weights as small integers."""
