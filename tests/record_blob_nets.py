"""Run the nets of tests/frontends/caffe or caffe2 in the real framework, and record the results.

    PYTHON_WITH_CAFFE -I tests/record_blob_nets.py caffe
    PYTHON_WITH_CAFFE2 -I tests/record_blob_nets.py caffe2

A net is a paragraph. Its first line has its name, its inputs as `x=2,3` and, for Caffe2, its weights as `w:4,3`.
A `+` before the sizes makes the numbers positive, and a `#` makes them 0, 1 or 2. Each other line is an operator.
"""

import ast
import re
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

SHARED_MESSAGES = {"Deconvolution": "convolution", "Im2col": "convolution", "LSTM": "recurrent", "RNN": "recurrent"}


def draw(random, sizes):
    numbers = random.standard_normal([int(size) for size in re.findall(r"\d+", sizes)])
    numbers = {"+": np.abs(numbers) + 0.5, "#": np.floor(np.abs(numbers) * 3) % 3}.get(sizes[0], numbers)
    return np.asarray(numbers, np.float32)


def operators(lines):
    """Each line's results, operator, operands and attributes."""
    for line in lines:
        results, _, call = line.rpartition(" = ")
        call = ast.parse(call, mode="eval").body
        attributes = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        yield re.findall(r"\w+", results), call.func.id, [name.id for name in call.args], attributes


def run_caffe(lines, feeds, _, random):
    import caffe

    def dims(sizes):
        return "{ " + "".join(f"dim: {size} " for size in sizes) + "}"

    text = "".join(f'input: "{name}" input_shape {dims(array.shape)}\n' for name, array in feeds.items())
    messages = {
        field.name.replace("_", ""): field.name for field in caffe.proto.caffe_pb2.LayerParameter.DESCRIPTOR.fields
    }
    for number, (tops, op, bottoms, attributes) in enumerate(operators(lines)):
        fields = [f"shape {dims(attributes.pop('shape'))}"] if "shape" in attributes else []
        for name, value in attributes.items():
            fields += [f"{name} {item}" if "{" in str(item) else f"{name}: {item}" for item in np.ravel(value)]
        message = messages.get(SHARED_MESSAGES.get(op, op.lower()) + "param")
        blobs = [f'bottom: "{name}"' for name in bottoms] + [f'top: "{name}"' for name in tops]
        param = f"{message} {{ {' '.join(fields)} }}" if fields else ""
        text += f'layer {{ name: "{op.lower()}{number}" type: "{op}" {" ".join(blobs)} {param} }}\n'
    with tempfile.TemporaryDirectory() as folder:
        definition, weights = Path(folder, "definition"), Path(folder, "weights")
        definition.write_text(text)
        net = caffe.Net(str(definition), caffe.TEST)
        for name, blobs in net.params.items():
            for slot, blob in enumerate(() if "filler" in text else blobs):
                blob.data[...] = draw(random, "+" * (name.startswith("batchnorm") and slot > 0) + str(blob.data.shape))
        net.save(str(weights))
        stored = caffe.proto.caffe_pb2.NetParameter.FromString(b"" if "filler" in text else weights.read_bytes())
    stored.name = "net"
    outputs = net.forward(**feeds)
    return text.encode(), stored.SerializeToString(), {name: np.array(array) for name, array in outputs.items()}


def run_caffe2(lines, feeds, weights, _):
    from caffe2.python import core, workspace

    predict, init = core.Net("predict").Proto(), core.Net("init").Proto()
    predict.name, init.name = "predict", "init"
    for name, array in weights.items():
        init.op.append(core.CreateOperator("GivenTensorFill", [], name, shape=array.shape, values=array.ravel()))
    for results, op, operands, attributes in operators(lines):
        net = init if op.startswith("Given") else predict
        net.op.append(core.CreateOperator(op, operands, results, **attributes))
        net.op[-1].ClearField("debug_info")
    predict.external_input.extend([*feeds, *(op.output[0] for op in init.op)])
    predict.external_output.extend(dict.fromkeys(name for op in predict.op for name in op.output if name[0] == "y"))
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init)
    for name, array in feeds.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(predict)
    outputs = {name: workspace.FetchBlob(name) for name in predict.external_output}
    return predict.SerializeToString(), init.SerializeToString(), outputs


def main(framework):
    folder, recorded = Path(__file__).parent / "frontends" / framework, {}
    for paragraph in (folder / "nets.txt").read_text().strip().split("\n\n"):
        heading, *lines = map(str.strip, paragraph.splitlines())
        name = heading.split()[0]
        print(name, flush=True)
        random = np.random.RandomState(zlib.crc32(name.encode()))
        feeds, weights = (
            {blob: draw(random, sizes) for blob, sizes in re.findall(rf"(\w+){mark}(\S+)", heading)} for mark in "=:"
        )
        *files, outputs = {"caffe": run_caffe, "caffe2": run_caffe2}[framework](lines, feeds, weights, random)
        recorded.update({f"{name}/file/{slot}": np.frombuffer(data, np.uint8) for slot, data in enumerate(files)})
        recorded.update({f"{name}/input/{blob}": array for blob, array in feeds.items()})
        recorded.update({f"{name}/output/{blob}": array for blob, array in outputs.items()})
    np.savez_compressed(str(folder / "recorded.npz"), **recorded)


if __name__ == "__main__":
    main(sys.argv[1])
