"""Run the layers of forks.txt in OpenCV, which has those that Caffe lacks, and record the results.

    PYTHON_WITH_OPENCV -I tests/frontends/caffe/record_forks.py

Each paragraph is a name, the inputs as `x=2,3`, and then a layer. Inputs named `priors` and `rois` get boxes.
"""

import re
import zlib
from pathlib import Path

import cv2
import numpy as np


def draw(random, name, shape):
    if name == "priors":
        corner = random.random((shape[2] // 4, 2)) * 0.5
        boxes = np.hstack([corner, corner + 0.2 + 0.3 * random.random(corner.shape)])
        return np.array([[boxes.ravel(), [0.1, 0.1, 0.2, 0.2] * len(boxes)][: shape[1]]])
    if name == "rois":
        corners = np.sort(random.uniform(-4, 28, (shape[0], 2, 2)), axis=1).reshape(-1, 4)
        return np.column_stack([random.integers(2, size=shape[0]), corners]).reshape(shape)
    return random.random(shape) if name == "scores" else random.standard_normal(shape)


recorded = {}
for paragraph in Path(__file__).with_name("forks.txt").read_text().strip().split("\n\n"):
    heading, layer = paragraph.split("\n", 1)
    name = heading.split()[0]
    random = np.random.default_rng(zlib.crc32(name.encode()))
    shapes = {blob: [*map(int, sizes.split(","))] for blob, sizes in re.findall(r"(\w+)=(\S+)", heading)}
    text = "".join(f'input: "{blob}"\n' for blob in shapes)
    text += 'layer { name: "y" top: "y" ' + "".join(f'bottom: "{blob}" ' for blob in shapes) + layer + " }\n"
    net = cv2.dnn.readNetFromCaffe(np.frombuffer(text.encode(), np.uint8))
    for blob, shape in shapes.items():
        recorded[f"{name}/input/{blob}"] = array = np.float32(draw(random, blob, shape))
        net.setInput(array, blob)
    recorded[f"{name}/output/y"] = net.forward()
    for slot, data in enumerate([text.encode(), b"\n\x03net"]):
        recorded[f"{name}/file/{slot}"] = np.frombuffer(data, np.uint8)
np.savez_compressed(Path(__file__).with_name("recorded_forks.npz"), **recorded)
