"""Caffe: a prototxt with the definition, and a caffemodel with the weights."""
