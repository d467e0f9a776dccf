"""`--verify` and `--feed` for a run that lowers the precision."""
