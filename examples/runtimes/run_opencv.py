"""Runs a model in OpenCV's DNN module. Use it as: --runtime "python run_opencv.py" """

import sys

import cv2
import numpy as np

model_path, inputs_path, outputs_path = sys.argv[1:]

net = cv2.dnn.readNetFromONNX(model_path)
for name, array in np.load(inputs_path).items():
    net.setInput(array, name)
names = net.getUnconnectedOutLayersNames()
np.savez(outputs_path, **dict(zip(names, net.forward(names))))
