"""A command for --runtime that refuses nothing: python run_onnxruntime.py MODEL.onnx IN.npz OUT.npz"""

import sys

import numpy as np
import onnxruntime

model, feed, results = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
outputs = session.run(None, dict(np.load(feed)))
np.savez(results, **{output.name: array for output, array in zip(session.get_outputs(), outputs)})
