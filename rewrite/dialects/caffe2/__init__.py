"""The operators of Caffe2."""
