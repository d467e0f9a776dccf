"""Runs a model in tract. Use it as: --runtime "python run_tract.py" """

import sys

import numpy as np
import tract

model_path, inputs_path, outputs_path = sys.argv[1:]

model, arrays = tract.onnx().load(model_path), np.load(inputs_path)
inputs = [arrays[model.input_name(slot)] for slot in range(model.input_count())]
results = model.into_model().into_runnable().run(inputs)
np.savez(outputs_path, *(result.to_numpy() for result in results))  # in the order of the model's outputs
