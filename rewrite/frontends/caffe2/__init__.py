"""Caffe2: a predict net with the operators, and an init net that fills in the weights."""
