"""Reading and writing each format's files, and nothing else."""
