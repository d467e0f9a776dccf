"""Making a model work at the input shapes that the user gave. `resizer.py` is the place to start."""
