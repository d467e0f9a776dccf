"""Record conditions, loops and recurrent layers with the outputs that TensorFlow gives for them.

python tests/frontends/tensorflow/record_loops.py [FOLDER]

It needs TensorFlow, Keras 3 and tf_keras.
"""

import os
import shutil
import sys
from pathlib import Path
from unittest import mock

os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_USE_LEGACY_KERAS="1")

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_keras.src.layers.rnn.gru import gpu_gru
from tf_keras.src.layers.rnn.lstm import gpu_lstm

v1, raw = tf.compat.v1, tf.raw_ops
random = np.random.default_rng(0)
feeds = {}


def weight(*shape):
    return (0.6 * random.standard_normal(shape)).astype(np.float32)


def fed(array, open_axes=()):
    array = np.asarray(array)
    placeholder = v1.placeholder(array.dtype, [None if axis in open_axes else n for axis, n in enumerate(array.shape)])
    feeds[placeholder.name] = array
    return placeholder


def repeated(count, step, first):
    return tf.while_loop(lambda i, _: i < count, lambda i, value: (i + 1, step(i, value)), (0, first))[1]


def conditions():
    x, yes, no = fed(weight(2, 3), [0]), fed(True), fed(False)
    yield tf.cond(yes, lambda: (x + 1, tf.constant(3)), lambda: (x, tf.constant(4)))
    yield tf.cond(no, lambda: x + 1, lambda: tf.cond(yes, lambda: x[:1] * 5, lambda: x))
    yield tf.cond(yes, lambda: tf.cond(yes, lambda: x + 1, lambda: x * 3), lambda: x)
    y = tf.cond(yes, lambda: x + 2, lambda: x - 2)
    yield tf.cond(yes, lambda: y * y, lambda: y)
    yield tf.case([(no, lambda: x), (yes, lambda: x * 7)], default=lambda: -x, exclusive=True)
    yield [tf.switch_case(fed(np.int32(index)), [lambda: x, lambda: x * 2, lambda: x * y]) for index in (1, -1)]


def loops():
    x, three, zero, yes = fed(weight(2, 3), [0]), fed(np.int32(3)), fed(np.int32(0)), fed(True)
    yield repeated(zero, lambda i, v: v + 1, x), repeated(-three, lambda i, v: v + 1, x)
    yield repeated(three, lambda i, v: tf.cond(i > 1, lambda: repeated(i, lambda j, u: u + x, v), lambda: v * 2), x)
    yield tf.cond(~yes, lambda: repeated(three, lambda i, v: v + 1, x), lambda: x * 2)
    yield tf.while_loop(lambda v: tf.reduce_sum(v * v) < 100, lambda v: [v * 2], [x], maximum_iterations=20)
    yield tf.while_loop(lambda i, a, b, c: i < three, lambda i, a, b, c: (i + 1, b, a, 7.0), (0, x, -x, 1.0))
    shapes = tf.TensorShape([]), tf.TensorShape([None, None])
    _, grown = tf.while_loop(lambda i, v: i < three, lambda i, v: (i + 1, tf.concat([v, v], 1)), (0, x), shapes)
    yield grown, tf.shape(grown)


def maps():
    x, cube = fed(weight(4, 3), [0]), fed(weight(2, 3, 2), [0, 1])
    yield tf.map_fn(lambda row: (tf.reduce_sum(row), tf.argmax(row)), x, fn_output_signature=(tf.float32, tf.int64))
    yield tf.map_fn(lambda matrix: tf.map_fn(lambda row: row + tf.reduce_max(matrix), matrix), cube)
    yield tf.scan(lambda total, row: total * row + 1, x), tf.scan(tf.add, x, tf.zeros(3), reverse=True)
    yield tf.map_fn(lambda row: row * 2, fed(weight(0, 3), [0]))


def arrays():
    x, three, zero = fed(weight(4, 3), [0]), fed(np.int32(3)), fed(np.int32(0))

    def filled(count, write, size=0, **options):
        return repeated(count, write, tf.TensorArray(tf.float32, size, dynamic_size=size == 0, **options))

    def append_if_positive(i, array):
        return tf.cond(x[i, 0] > 0, lambda: array.write(array.size(), x[i]), lambda: array)

    spaced = filled(three, lambda i, array: array.write(2 * i, x[i]), element_shape=[3])
    yield spaced.stack(), spaced.size()
    yield filled(zero, lambda i, array: array.write(i, x[i]), element_shape=[3]).stack()
    yield filled(4, append_if_positive, element_shape=[3]).stack()
    yield filled(three, lambda i, array: array.write(i, x[i]), 5, element_shape=[3]).stack()
    yield filled(three, lambda i, array: array.write(i, x[:i]), infer_shape=False).concat()
    ragged = 0, tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 3])
    yield tf.while_loop(lambda i, _: i * i < three * 4, lambda i, a: (i + 1, a.write(i, x[:i])), ragged)[1].concat()
    shuffled = tf.TensorArray(tf.float32, 4, clear_after_read=False).scatter([2, 0, 1, 3], x)
    yield shuffled.gather([3, 0]), shuffled.read(1)


def ragged_arrays():
    """Items that differ in shape, or are empty, or are never written."""
    x, three = fed(weight(4, 3), [0]), fed(np.int32(3))

    def filled(write, size=3, dtype=tf.float32, **options):
        return repeated(three, write, tf.TensorArray(dtype, size, infer_shape=False, clear_after_read=False, **options))

    growing = filled(lambda i, array: array.write(i, x[:i, : i + 1]))
    yield [growing.read(place) for place in range(3)], growing.gather([2, 2])
    shrinking = filled(lambda i, array: array.write(2 - i, x[i:] > 0), dtype=tf.bool, element_shape=[None, 3])
    yield shrinking.read(three - 1), shrinking.concat()
    first = tf.TensorArray(tf.float32, 4, infer_shape=False, clear_after_read=False).write(0, x)
    yield repeated(three, lambda i, array: array.write(i + 1, array.read(i)[1:] * 2), first).concat()
    if tf.compat.v1.control_flow_v2_enabled():  # TensorFlow 1 writes each place once, and needs a whole shape for zeros
        yield filled(lambda i, array: array.write(2 * i, x * 2), 6).gather([1, 2]), growing.write(0, x).gather([0])
        yield filled(lambda i, array: array.write(0, x[i:]), 1).stack()
        yield tf.TensorArray(tf.float32, 2, infer_shape=False).write(0, x).write(1, x[:1]).write(1, -x).stack()
        rows = tf.TensorArray(tf.float32, 4, infer_shape=False, element_shape=[None]).unstack(fed(weight(4, 3), [1]))
        yield rows.write(1, x[:, 0]).concat()
        items = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)
        items = repeated(three, lambda i, items: raw.TensorListPushBack(input_handle=items, tensor=x[i:]), items)
        for _ in range(2):
            items, top = raw.TensorListPopBack(input_handle=items, element_shape=-1, element_dtype=tf.float32)
            yield top


def idle_loops():
    """Lists that keep their items, or get zeros of a stated shape, after a loop without trips."""
    x, zero, one = fed(weight(4, 3), [0]), fed(np.int32(0)), fed(np.int32(1))
    fixed = fed(weight(4, 3))

    def begun(first, size=1, **options):
        return tf.TensorArray(tf.float32, size, infer_shape=False, **options).write(0, first)

    def reserved(sizes):
        return raw.TensorListReserve(element_shape=sizes, num_elements=2, element_dtype=tf.float32)

    def stacked(items, sizes):
        return raw.TensorListStack(input_handle=items, element_shape=sizes, element_dtype=tf.float32)

    for count in (zero, one):
        yield repeated(count, lambda i, array: array.write(i, x + 1), begun(x, dynamic_size=True)).stack()
        yield repeated(count, lambda i, array: array.write(i, x[:one]), begun(x)).stack()
        yield repeated(count, lambda i, array: array.write(i, fixed[:1]), begun(fixed)).stack()
        for first, last in ((tf.shape(x), -1), ([-1, 3], tf.shape(x))):
            items = reserved(first)
            items = repeated(count, lambda i, items: raw.TensorListSetItem(input_handle=items, index=i, item=x), items)
            yield stacked(items, last)
    for sizes in (tf.shape(x), [4, 3]):
        yield stacked(reserved([-1, 3]), sizes)
        yield raw.TensorListGetItem(
            input_handle=reserved([-1, 3]), index=1, element_shape=sizes, element_dtype=tf.float32
        )


def swapped_arrays():
    """In TensorFlow 1, the handles stay in place while the flows change places."""
    arrays = [tf.TensorArray(tf.float32, 1, element_shape=[]) for _ in range(2)]
    arrays = repeated(fed(np.int32(1)), lambda i, pair: [pair[1].write(i, 1.0), pair[0].write(i, 2.0)], arrays)
    yield [array.stack() for array in arrays]


def stacks():
    x, three = fed(weight(4, 3), [0]), fed(np.int32(3))
    empty = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)
    pushed = repeated(three, lambda i, items: raw.TensorListPushBack(input_handle=items, tensor=x[i]), empty)
    rest, top = raw.TensorListPopBack(input_handle=pushed, element_shape=-1, element_dtype=tf.float32)
    for size in (1, 3):
        resized = raw.TensorListResize(input_handle=rest, size=size)
        yield top, raw.TensorListStack(input_handle=resized, element_shape=[3], element_dtype=tf.float32)


def cells():
    cell, x, lengths = v1.nn.rnn_cell, fed(weight(3, 5, 3), [0, 1]), fed(np.int32([3, 0, 4]), [0])
    stack = cell.MultiRNNCell([cell.LSTMCell(4, use_peepholes=True), cell.GRUCell(2), cell.BasicRNNCell(3)])
    yield v1.nn.dynamic_rnn(stack, x, dtype=tf.float32, scope="stack")
    stack = cell.MultiRNNCell([cell.GRUCell(2), cell.BasicLSTMCell(2)])
    first = fed(weight(3, 2), [0]), cell.LSTMStateTuple(fed(weight(3, 2), [0]), fed(weight(3, 2), [0]))
    yield v1.nn.dynamic_rnn(stack, x, lengths, first, scope="lengths")
    yield v1.nn.bidirectional_dynamic_rnn(cell.GRUCell(2), cell.GRUCell(2), x, dtype=tf.float32)


def odd_cells():
    """Loops that use a cell in ways that a layer does not cover."""
    cell, x, h = v1.nn.rnn_cell.LSTMCell(2), fed(weight(4, 3, 2), [1]), fed(weight(3, 2), [0])
    mask, first = fed(random.random((4, 3, 1)) > 0.5, [1]), v1.nn.rnn_cell.LSTMStateTuple(-h, h)

    def masked(before, step):
        output, state = cell(step[0], before[1])
        return output, tf.nest.map_structure(lambda new, old: tf.where(step[1], new, old), state, before[1])

    yield tf.scan(lambda state, row: cell(row, state)[1], x, first)  # every cell state is an output
    yield tf.scan(lambda state, row: cell(row + state.h, state)[1], x, first).h  # the input depends on the state
    yield tf.scan(masked, (x, mask), (h, first))[0]  # the output is seen at masked steps too
    yield tf.scan(lambda sums, row: (sums[0] + sums[1].h, cell(row, sums[1])[1]), x, (h, first))[0]  # the loop has more


def broadcast():
    """One sequence meets a batch of states."""
    x, h, w, r = fed(weight(4, 1, 3), [1]), fed(weight(3, 2)), weight(3, 2), weight(2, 2)
    yield tf.scan(lambda state, row: tf.tanh(row @ w + state @ r), x, h)


def masked_broadcast():
    """One mask, one length or one sequence meets a batch of states."""
    x, h, w, r = fed(weight(4, 3, 3), [1]), fed(weight(3, 2), [0]), weight(3, 2), weight(2, 2)
    mask = fed(random.random((4, 3, 1)) > 0.5, [1])

    def step(state, row, takes_part):
        return tf.where(takes_part, tf.tanh(row @ w + state @ r), state)

    yield tf.scan(lambda state, pair: step(state, *pair), (x, mask[:, :1]), h)
    yield tf.scan(lambda state, pair: step(state, *pair), (fed(weight(4, 1, 3), [1]), mask), h)
    rows, length = tf.TensorArray(tf.float32, 4).unstack(x), fed(np.int32([[2]]))
    yield repeated(4, lambda i, state: step(state, rows.read(i), i < length), h)


def empty_sequences():
    """Layers over an empty batch, and over no steps."""
    cell = v1.nn.rnn_cell
    for shape in ((3, 0, 2), (0, 2, 2)):
        x, h = fed(weight(*shape), [0, 1]), fed(weight(shape[1], 2), [0])
        gru, lstm = cell.GRUCell(2), cell.LSTMCell(2)
        yield tf.foldl(lambda state, row, gru=gru: gru(row, state)[1], x, h)
        yield tf.foldl(lambda state, row, gru=gru: gru(row, state)[1], x, tf.zeros_like(h))
        yield tf.foldl(lambda state, row, lstm=lstm: lstm(row, state)[1], x, cell.LSTMStateTuple(h, -h))
    x, lengths = fed(weight(0, 3, 2), [0, 1]), fed(np.zeros(0, np.int32), [0])
    yield v1.nn.dynamic_rnn(cell.GRUCell(2), x, lengths, dtype=tf.float32)


def blocks():
    x, c, h = fed(weight(5, 2, 3), [0, 1]), fed(weight(2, 2), [0]), fed(weight(2, 2), [0])
    lstm = {
        "cs_prev": c,
        "h_prev": h,
        "w": weight(5, 8),
        "wci": weight(2),
        "wcf": weight(2),
        "wco": weight(2),
        "b": weight(8),
    }
    whole = raw.BlockLSTM(seq_len_max=tf.shape(x, tf.int64)[0], x=x, cell_clip=-1.0, **lstm)
    clipped = raw.BlockLSTM(seq_len_max=np.int64(3), x=x, use_peephole=True, cell_clip=0.4, **lstm)
    yield whole.h, whole.cs[-1], clipped.h, clipped.cs, clipped.i[:3]
    yield raw.BlockLSTMV2(seq_len_max=np.int64(4), x=x, use_peephole=True, **lstm).h
    yield raw.LSTMBlockCell(x=x[0], use_peephole=True, cell_clip=0.4, **lstm)
    yield raw.GRUBlockCell(x=x[0], h_prev=h, w_ru=weight(5, 4), w_c=weight(5, 2), b_ru=weight(4), b_c=weight(2))


def save(folder, inputs, outputs):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / "inputs.npz", **inputs)
    np.savez_compressed(folder / "outputs.npz", **outputs)


def record_graph(build, folder, expected=None):
    feeds.clear()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        outputs = [tf.identity(tensor, "y") for tensor in tf.nest.flatten(list(build()))]
        for variable in v1.global_variables():
            variable.load(weight(*variable.shape), session)
        save(folder, feeds, dict(zip([y.name for y in outputs], expected or session.run(outputs, feeds))))
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), [y.op.name for y in outputs]
        )
    (folder / "model.pb").write_bytes(frozen.SerializeToString())


def randomized(model):
    model.set_weights([weight(*array.shape) for array in model.get_weights()])
    return model


def keras_layers(layers, x):
    dropout = 0.1 if layers is tf_keras.layers else 0  # TensorFlow cannot freeze the seed that Keras 3 would advance
    sequence, h, c = layers.LSTM(
        2, return_sequences=True, return_state=True, recurrent_dropout=dropout, implementation=1
    )(x)
    yield layers.Bidirectional(layers.GRU(2, return_sequences=True))(sequence), c
    yield layers.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid", go_backwards=True)(x, initial_state=h)
    yield layers.RNN([layers.LSTMCell(2, "relu", use_bias=False), layers.SimpleRNNCell(2)])(x)


def keras_masks(layers, x):
    masked = layers.Masking()(x)
    yield layers.Bidirectional(layers.GRU(2, return_sequences=True))(masked)
    first = layers.Dense(2)(x[:, 0])
    yield layers.LSTM(2, return_sequences=True, return_state=True)(masked, initial_state=[first, -first])


def record_keras(library, build, folder):
    x = weight(4, 5, 3) * np.float32([[1, 1, 1, 0, 0], [0, 1, 0, 1, 1], [0] * 5, [1] * 5])[..., None]
    given = library.Input((None, 3))
    model = randomized(library.Model(given, tf.nest.flatten(list(build(library.layers, given)))))
    traced = tf.function(lambda x: model(x, training=False)).get_concrete_function(tf.TensorSpec([None, None, 3]))
    frozen = convert_variables_to_constants_v2(traced)
    save(folder, {frozen.inputs[0].name: x}, {y.name: value for y, value in zip(frozen.outputs, model(x))})
    (folder / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())


def record_cudnn(folder):
    """No CPU runs these. Keras builds them for a GPU, and its own layers give the outputs."""
    x, h, c = weight(2, 5, 3), weight(2, 2), weight(2, 2)
    lstm, gru = tf_keras.layers.LSTM(2, return_sequences=True), tf_keras.layers.GRU(2, return_sequences=True)
    lstm(x), gru(x)
    expected = [randomized(lstm)(x, [tf.constant(h), tf.constant(c)]), randomized(gru)(x, tf.constant(h))]
    weights = lstm.get_weights(), gru.get_weights()

    def build():
        options = {
            "mask": None,
            "time_major": False,
            "go_backwards": False,
            "sequence_lengths": None,
            "return_sequences": True,
        }
        with mock.patch.object(tf.sysconfig, "get_build_info", lambda: {"is_cuda_build": True, "is_rocm_build": False}):
            yield gpu_lstm(fed(x, [0]), fed(h, [0]), fed(c, [0]), *weights[0], **options)[1]
            yield gpu_gru(fed(x, [0]), fed(h, [0]), *weights[1], **options)[1]

    record_graph(build, folder, expected)


class Stateful(tf.Module):
    """`serve` keeps a sum and draws from a seed. It also advances a counter that nothing reads."""

    def __init__(self):
        self.total, self.seed = tf.Variable(weight(7), name="total"), tf.Variable(np.int32([5, -3]), name="seed")
        self.calls = tf.Variable(0, name="calls")

    @tf.function(input_signature=[tf.TensorSpec([7])])
    def serve(self, x):
        before = self.total * 1
        self.total.assign_add(x * tf.random.stateless_uniform([7], self.seed))
        self.seed.assign(self.seed + [0, 1])
        tf.cond(x[0] > 0, lambda: self.calls.assign_add(1), lambda: 0)
        return {"y": before + 2 * self.total}

    @tf.function(input_signature=[tf.TensorSpec([7])])
    def nested(self, x):
        tf.cond(x[0] > 0, lambda: self.total.assign(x), lambda: x)
        return {"y": self.total * 1}


def record_state(folder):
    module, xs = Stateful(), weight(3, 7)
    tf.saved_model.save(module, str(folder / "saved_model"), {"serving_default": module.serve, "nested": module.nested})
    (folder / "saved_model/fingerprint.pb").unlink()
    save(folder, {"x": xs}, {"y": [module.serve(x)["y"] for x in xs]})


if __name__ == "__main__":
    cases = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("loop_cases")
    shutil.rmtree(cases / "state", ignore_errors=True)
    record_state(cases / "state")
    record_cudnn(cases / "cudnn")
    for name, library in (("keras2", tf_keras), ("keras3", keras)):
        record_keras(library, keras_layers, cases / f"{name}_layers")
        record_keras(library, keras_masks, cases / f"{name}_masks")
    for build in (conditions, loops, maps, arrays, ragged_arrays, idle_loops, stacks, odd_cells, blocks):
        record_graph(build, cases / f"tf2_{build.__name__}")
    v1.disable_control_flow_v2()
    for build in (conditions, loops, maps, arrays, ragged_arrays, cells, broadcast, masked_broadcast, empty_sequences):
        record_graph(build, cases / f"tf1_{build.__name__}")
    record_graph(swapped_arrays, cases / "refused/tf1_swapped_arrays")
