"""The layers of Caffe, and what its dialect shares with that of Caffe2."""
