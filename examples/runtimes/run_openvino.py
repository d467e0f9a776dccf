"""Runs a model in OpenVINO, on the CPU. Use it as: --runtime "python run_openvino.py" """

import sys

import numpy as np
import openvino

model_path, inputs_path, outputs_path = sys.argv[1:]

# Where the processor has them, OpenVINO would otherwise compute in 16 bits.
model = openvino.Core().compile_model(model_path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
results = model(dict(np.load(inputs_path)))
np.savez(outputs_path, *results.to_tuple())  # in the order of the model's outputs
