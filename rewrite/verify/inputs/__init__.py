"""The inputs that a whole model runs on: those of `--feed`, or made-up ones that it accepts."""
