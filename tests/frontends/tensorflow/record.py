"""Record small graphs with the outputs that TensorFlow gives for them. This alone needs TensorFlow.

python tests/frontends/tensorflow/record.py [FOLDER]
"""

import os
import shutil
import sys
from pathlib import Path

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import numpy as np
import tensorflow as tf

v1, raw = tf.compat.v1, tf.raw_ops
random = np.random.default_rng(0)
feeds = {}


def weight(*shape):
    return random.standard_normal(shape).astype(np.float32)


def fed(array, open_axes=()):
    array = np.asarray(array)
    placeholder = v1.placeholder(array.dtype, [None if axis in open_axes else n for axis, n in enumerate(array.shape)])
    feeds[placeholder.name] = array
    return placeholder


def elementwise():
    x, y, n = fed(3 * weight(2, 5)), fed(weight(5)), fed(np.int32([[-7, -1, 0, 4, 9]]))
    names = "Atan Asinh Ceil Cos Cosh Elu Erfc Exp Expm1 Floor Rint Round Selu Sign Sin Sinh Softplus Softsign"
    unit, positive = tf.tanh(x) * 0.9, tf.abs(x) + 1
    for op in names.split():
        yield getattr(raw, op)(**{"features" if op.endswith("lu") or op.startswith("Soft") else "x": x})
    yield from (tf.acos(unit), tf.asin(unit), tf.atanh(unit), tf.tan(unit), tf.nn.leaky_relu(x, 0.3))
    yield from (tf.acosh(positive), tf.math.log(positive), tf.math.log1p(positive), raw.Inv(x=positive), positive**y)
    yield from (x // y, x % y, raw.Mod(x=x, y=y), n // -3, n % -3, tf.truncatediv(n, 2), tf.truncatemod(n, -4))
    yield from (tf.math.divide_no_nan(x, tf.nn.relu(y)), tf.math.multiply_no_nan(x / 0, y * 0))
    yield from (tf.math.is_finite(x / tf.nn.relu(y)), tf.math.is_nan(tf.sqrt(x)), tf.math.is_inf(1 / tf.nn.relu(x)))
    yield from (x <= y, x >= y, tf.not_equal(n, 0), (x < y) | (x > 1), ~(x < y) & (x < 2), tf.bitwise.bitwise_xor(n, 5))
    yield from (raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=2.0), tf.math.squared_difference(x, y))
    yield from (v1.where(x[:, 0] > 0, x, -x), tf.where(y > 0, x, 0.0), tf.where(y > 0, x > 0, x < 1))
    yield from (tf.cast(x, tf.int32), tf.cast(n, tf.bool), tf.debugging.check_numerics(x, "x"), tf.nn.log_softmax(x))
    yield tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2.3)
    yield tf.quantization.fake_quant_with_min_max_vars(x, -2.0, 2.0, num_bits=4, narrow_range=True)
    for dtype, low in ((tf.quint8, 0), (tf.qint8, -128)):
        stored = tf.constant(np.arange(low, low + 256, 15), dtype)
        yield from (
            tf.quantization.dequantize(stored, -1.3, 2.0, mode) for mode in ("MIN_FIRST", "MIN_COMBINED", "SCALED")
        )


def reductions():
    x, n, axes = fed(weight(2, 3, 4), [0]), fed(np.int32([[-7, 2], [3, 2]])), fed(np.int32([2]))
    for reduce in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod):
        yield from (reduce(x), reduce(x, [0, -1], keepdims=True), reduce(x, []), reduce(n, 1), reduce(x, axes, True))
    yield from (tf.reduce_any(x > 1, 1), tf.reduce_all(x > -1, [0, 2]), tf.nn.l2_loss(x), tf.argmin(x, -1, tf.int32))
    yield from (*tf.math.top_k(x, 2), tf.cumsum(x, 1, exclusive=True, reverse=True))


def shapes():
    x, two = fed(weight(2, 6, 4), [0, 1]), fed(np.int32(2))
    yield from (
        *tf.shape_n([x, x[0]]),
        tf.size(x),
        tf.rank(x),
        tf.zeros_like(x),
        raw.OnesLike(x=x),
        tf.fill([two, 3], 7),
    )
    yield from (tf.range(1, tf.shape(x)[1], two), tf.broadcast_to(x[:, :1], tf.shape(x)), tf.tile(x, [1, two, 1]))
    yield from (tf.reshape(x, [tf.shape(x)[0], -1, two]), tf.reshape(x[:0], [4, 0]), tf.stack([x, -x], -2))
    yield from (*tf.unstack(x, axis=-1), *tf.split(x, 3, 1), *tf.split(x, [1, -1, 2], 1), tf.reverse(x, [0, -1]))
    yield from (tf.pad(x, [[1, 0], [2, 3], [0, 1]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"))
    yield from (tf.pad(x, [[0, two], [0, 0], [1, 1]], constant_values=3.0), tf.reverse_sequence(x, [3, 5], 1))
    blocks = tf.space_to_batch(x, [4, 3], [[1, 1], [0, 2]])
    yield from (blocks, tf.batch_to_space(blocks, [3, 2], [[1, 0], [0, 1]]), raw.Concat(concat_dim=1, values=[x, x]))


def indexing():
    x, i, places = fed(weight(3, 5, 4), [0]), fed(np.int32(-2)), fed(np.int32([[2, 0], [1, 1], [0, 2]]))
    yield from (x[i], x[:, i:], x[..., i, None], x[None, 1, ..., ::-1, -1], x[1, 2, 3], x[:i:-1, None, 1:-1:2], x[...])
    yield from (
        x[0, ..., 1, 2],
        x[:, None, None, 1],
        tf.slice(x, [1, 0, 1], [-1, 2, 2]),
        tf.slice(x, [0, -i, 0], [2, -1, -i]),
    )
    yield from (tf.gather(x, places, axis=-1), tf.gather(x, places, batch_dims=1), tf.gather_nd(x, places))
    yield from (tf.one_hot(places - 1, 3), tf.one_hot(places, 2, 5, -1, axis=0), tf.where(x > 1))
    yield from (tf.scatter_nd(places[:, :1] // 2, x[:, 0], [2, 4]), tf.tensor_scatter_nd_update(x, places, x[:, 4]))
    yield from (tf.linalg.band_part(x, 1, -1), tf.linalg.band_part(x, 0, 2), tf.math.invert_permutation(places[:, 0]))


def windows():
    image = weight(1, 7, 8, 4)
    for x in (fed(image), fed(image, [0, 1, 2])):
        for kernel, stride in ((1, 3), (2, 1), (2, 3), (3, 2)):
            yield tf.nn.conv2d(x, weight(kernel, kernel, 4, 2), stride, "SAME")
            yield from (pool(x, kernel, stride, "SAME") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d))
        yield tf.nn.conv2d(x, weight(3, 2, 2, 2), 1, "SAME", dilations=2)
        yield tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 0], [2, 1], [0, 0]])
        yield tf.nn.depthwise_conv2d(x, weight(3, 3, 4, 1), [1] * 4, "SAME", dilations=[2, 2]) * weight(4)
        yield tf.nn.atrous_conv2d(x, weight(2, 3, 4, 1), 3, "VALID")
        yield v1.nn.convolution(x[:, 0], weight(3, 4, 2), "SAME", dilation_rate=[2])
        sizes = tf.stack([tf.shape(x)[0], 2 * tf.shape(x)[1], 2 * tf.shape(x)[2], 1])
        yield from (tf.nn.conv2d_transpose(x, weight(k, k, 1, 4), sizes, 2) for k in (1, 3, 4))
    yield raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="VALID")
    volume = fed(weight(1, 3, 4, 5, 2))
    yield from (pool(volume, 2, 2, "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d))
    yield tf.nn.conv3d_transpose(volume, weight(2, 3, 2, 1, 2), [1, 6, 7, 10, 1], 2) * 3


def layers():
    a, x = fed(weight(2, 3, 4)), fed(weight(2, 3, 2, 6), [0])
    yield from (tf.matmul(a, a, adjoint_a=True), tf.matmul(a, weight(1, 5, 4), adjoint_b=True))
    yield from (tf.einsum("abc,cde->adbe", a, weight(4, 2, 2)), tf.nn.lrn(x, 2, 1.5, 0.3, 0.75))
    dense = tf.matmul(a[0], weight(5, 3), transpose_a=True, transpose_b=True)
    yield ((dense - weight(5)) / 3 + weight(1, 5)) * weight(5)
    yield weight(2) - tf.matmul(a[1], weight(4, 2))
    yield from v1.nn.fused_batch_norm(x, weight(6), weight(6))


def images():
    image = weight(1, 6, 4, 1)
    for x in (fed(image), fed(image, [0, 1, 2])):
        for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            for size in (tf.shape(x)[1:3] * 2, [7, 3]):
                yield raw.ResizeBilinear(images=x, size=size, **flags)
                yield raw.ResizeNearestNeighbor(images=x, size=size, **flags)
        yield tf.nn.space_to_depth(tf.concat([x, -x], 3), 2)
    yield from (raw.ResizeBicubic(images=x, size=[12, 8], half_pixel_centers=flag) for flag in (False, True))
    corners = random.random((12, 2), np.float32)
    boxes, scores = fed(np.hstack([corners, corners + 0.6])), fed(weight(12))
    yield tf.image.non_max_suppression(boxes, scores, 6, 0.3)
    yield from raw.NonMaxSuppressionV4(
        boxes=boxes,
        scores=scores,
        max_output_size=9,
        iou_threshold=0.3,
        score_threshold=0.0,
        pad_to_max_output_size=True,
    )


def resizing():
    """At these sizes some places fall on the border between two pixels."""
    image = weight(1, 14, 26, 1)
    for x in (fed(image), fed(image, [0, 1, 2])):
        for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            yield from (raw.ResizeNearestNeighbor(images=x, size=size, **flags) for size in ([46, 22], [27, 1]))
            yield raw.ResizeBicubic(images=x, size=[19, 7], **flags)
        yield raw.ResizeNearestNeighbor(images=x[:, :2, :1], size=[82, 1])
    yield raw.ResizeNearestNeighbor(images=x, size=fed(np.int32([46, 22])))


def open_windows():
    """Their padding depends on sizes that only the run tells."""
    x, skip = fed(weight(1, 6, 9, 2) - 3, [0, 1, 2]), fed(weight(1, 12, 17, 2), [0, 1, 2])
    for stride in (3, 5):
        yield from (pool(x, 2, stride, "SAME") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d))
        yield tf.nn.conv2d(x, weight(2, 1, 2, 2), stride, "SAME")
    yield tf.nn.conv2d(x, weight(3, 3, 2, 2), 2, "SAME", dilations=2)
    yield from (tf.nn.conv2d_transpose(x, weight(k, k, 2, 2), tf.shape(skip), 2) for k in (1, 4))
    yield tf.nn.conv2d_transpose(x, weight(2, 1, 2, 2), fed(np.int32([1, 13, 18, 2])), 2, "VALID")
    yield tf.nn.depthwise_conv2d_backprop_input(tf.shape(skip), weight(3, 3, 2, 1), x, [1, 2, 2, 1], "SAME")
    yield tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 1, 1], "SAME")
    yield raw.MaxPool(input=x, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")


def edges():
    x, ends = fed(weight(2, 3, 4), [0]), fed(np.int32([2**31 - 1, -(2**31), 7]))
    yield from (x[-9::-1], x[:, -9::-1], x[-2::-1], x[fed(np.int32(-3)) :: -1], ends // 3, ends // -3)
    yield from (tf.argmax(x > 0, 1), tf.reduce_sum(fed(np.uint8([200, 100]))), tf.one_hot([1, 5], 3, True, False))
    yield from (tf.gather(x, [[0, 1], [3, 2]], axis=2, batch_dims=1), tf.reverse_sequence(x, [2, 3], 2))
    yield from (tf.roll(x, [1, -5], [0, 2]), tf.tensor_scatter_nd_add(x, [[1], [1]], x), tf.linspace(x[0, 0], 3.0, 5))
    yield from (x[1 : 2**31 - 1 : -1], raw.MatMul(a=tf.squeeze(x[:, :1]), b=weight(4, 2)))
    special = fed(np.float32([0.0, -0.0, 2, -3, np.inf, -np.inf]))
    yield tf.atan2(special[:, None], special)
    yield tf.quantization.fake_quant_with_min_max_vars_per_channel(x, [-1.0, -2, 0, -1], [1.0, 2, 3, 0.5])
    for dtype in (tf.quint16, tf.qint16):
        stored = tf.constant(np.arange(0, 30000, 5000).reshape(3, 2), dtype)
        yield from (tf.quantization.dequantize(stored, -1.3, 2.0, mode) for mode in ("MIN_FIRST", "SCALED"))
    stored = tf.constant(np.array([[-128, 3], [90, 127]]), tf.qint8)
    for mode in ("MIN_COMBINED", "SCALED"):
        yield tf.quantization.dequantize(stored, [-1.0, -4], [1.0, 3], mode, axis=0)
    yield from v1.nn.fused_batch_norm(x[None], *(weight(4) for _ in range(4)), exponential_avg_factor=0.3)


def legacy():
    x, amounts = fed(weight(1, 4, 4, 2)), [[0, 0], [1, 1], [2, 0], [0, 0]]
    blocks = raw.SpaceToBatch(input=x, paddings=[[0, 0], [1, 1]], block_size=2)
    yield from (blocks, raw.BatchToSpace(input=blocks, crops=[[0, 1], [0, 0]], block_size=2))
    yield x * raw.LinSpace(start=1.0, stop=2.5, num=2)
    window = {"paddings": amounts, "filter": weight(3, 3, 2, 2), "strides": [1] * 4, "padding": "VALID"}
    yield raw.FusedPadConv2D(input=x, mode="SYMMETRIC", **window)
    yield raw.FusedResizeAndPadConv2D(input=x, size=[7, 5], mode="REFLECT", resize_align_corners=True, **window)


def control_flow():
    x, count, w = fed(weight(2, 4, 3), [0]), fed(np.int32(3)), tf.constant(weight(3, 3))

    def recur(time, state, seen):
        state = tf.tanh(tf.nn.bias_add(state @ w, weight(3)) * 2 + steps.read(time))
        return time + 1, state, seen.write(time, state)

    steps = tf.TensorArray(tf.float32, 4).unstack(tf.transpose(x, [1, 0, 2]))
    seen = tf.TensorArray(tf.float32, 4, element_shape=[None, 3])
    _, state, seen = tf.while_loop(lambda time, *_: time < 4, recur, [0, x[:, 0], seen])
    yield from (state, seen.stack())

    def nested(i, y):
        inner = tf.while_loop(lambda j, z: j < i, lambda j, z: (j + 1, z @ w * 0.5), [0, y])[1]
        return i + 1, tf.cond(i > 1, lambda: inner + x, lambda: tf.identity(y))

    yield tf.while_loop(lambda i, y: tf.cond(i < 9, lambda: i < count, lambda: False), nested, [0, x])[1]
    yield tf.while_loop(lambda y: count < 0, lambda y: [y + 1], [x])[0]
    with tf.control_dependencies([tf.debugging.Assert(count > 0, [x])]):
        yield tf.cond(tf.constant(2) > 1, lambda: x * 2, lambda: x * 3)


def branches():
    """TensorFlow 1's conditions: the outer one is constant, and the loop lies on the side that is not taken."""
    v1.disable_control_flow_v2()
    x = fed(weight(2, 3))

    def looping():
        return tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: [tf.abs(y) * 2], [x])[0]

    yield tf.cond(tf.constant(1) > 2, looping, lambda: tf.cond(tf.constant(True), lambda: x + 1, lambda: x - 1))
    v1.enable_control_flow_v2()


def doubling():
    """TensorFlow 1's loops and conditions, with sums of a value with itself, and a Reshape to a computed target."""
    v1.disable_control_flow_v2()
    x = fed(weight(2, 3))
    yield tf.while_loop(lambda i, a: i < 3, lambda i, a: (i + 1, a + a), [0, x])[1]
    yield tf.cond(fed(True), lambda: x + x, lambda: tf.ones([2, 3]))

    def turn(i, a):
        return i + 1, tf.reshape(tf.transpose(tf.reshape(a, [2, 3])), [raw.Size(input=a)])

    yield tf.while_loop(lambda i, a: i < 3, turn, [0, fed(weight(6))])[1]
    v1.enable_control_flow_v2()


def progressions():
    for start, limit, step in ((0.0, 1.0, 0.02), (1.0, 0.1, -0.3), (0.3, 300.0, 0.1), (2.0, 2.0, 1.0)):
        yield from (tf.floor(tf.range(start, end, step) * 10) for end in (limit, fed(np.float32(limit))))
    for count in (1, 42):
        yield tf.floor(raw.LinSpace(start=0.0, stop=1.0, num=count) * 41)
        yield tf.floor(raw.LinSpace(start=fed(np.float32(0)), stop=1.0, num=fed(np.int32(count))) * 41)


def extremes():
    """Empty tensors, large integers and the tails of functions. Small results are scaled up, so that they count."""
    for dtype in (np.float32, np.uint8, np.int16, np.int32, np.uint32):
        nothing = fed(np.zeros((0, 2), dtype), [0])
        yield from (reduce(nothing, 0) for reduce in (tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod))
    yield tf.reduce_mean(fed(weight(1, 0, 2, 3), [1, 2]), [1, 2])
    for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64):
        large = fed(np.iinfo(dtype).max - np.arange(6, dtype=dtype).reshape(2, 3))
        yield from (tf.reduce_mean(large, 1), tf.reduce_sum(large), tf.reduce_max(large, 0))
    yield fed(np.int32([3, -7])) ** 30
    for dtype in (np.float32, np.float64):
        tiny, far = fed(dtype([1e-20, -3e-8, 2e-4, 0.4, -0.9, 30])), fed(dtype([-30, -3, 0, 0.5, 4.5, 8]))
        yield from (tf.math.log1p(tiny) / tiny, tf.math.expm1(-tiny) / tiny, tf.math.log(tf.math.erfc(far)))
        yield from (tf.math.log(tf.sigmoid(far)), tf.math.log(tf.nn.softplus(far)), tf.math.log_sigmoid(far))
        yield from (1 / tf.sigmoid(far), tf.sigmoid(far - 30) * 1e10)
    ends = fed(np.float32([-1, -2, np.inf, -np.inf, np.nan]))
    yield from (tf.math.log1p(ends), tf.math.expm1(ends), tf.math.erfc(ends))
    x = fed(weight(2, 3, 4))
    yield from (raw.ClipByValue(t=x, clip_value_min=low, clip_value_max=-1.0) for low in (1.0, fed(np.float32(1))))
    yield from (tf.einsum("...ab,...bc->...ac", x[None], weight(*shape)) for shape in ((4, 2), (2, 4, 2)))
    for empty in (fed(weight(2, 0, 3)), fed(weight(2, 0, 3), [0, 1])):
        yield from (tf.reshape(empty, [0, -1]), tf.reshape(tf.reshape(empty, [0, 4]), [-1, 0, 2]))


def element_types():
    """ONNX or ONNX Runtime lacks these operators for these types."""
    x = fed(weight(1, 2, 2, 4).astype(np.float64))
    yield from (op(x) for op in (tf.tan, tf.sinh, tf.cosh, tf.asinh, tf.atan, tf.math.erf, tf.nn.softsign, tf.nn.selu))
    yield from (op(tf.tanh(x)) for op in (tf.asin, tf.acos, tf.atanh, tf.nn.leaky_relu))
    yield from (tf.acosh(x * x + 1), tf.asinh(x * 1e200), tf.nn.conv2d(x, weight(2, 2, 4, 1), 1, "SAME"))
    short = tf.cast(x, tf.bfloat16)
    yield from (tf.cast(y, tf.float32) for y in (short * short, tf.nn.relu(short), tf.math.top_k(short, 2)[0]))
    for dtype in (np.int8, np.int16, np.uint16, np.int64, np.uint64):
        n = fed(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (1, 2, 2, 4), dtype))
        yield from (tf.nn.relu(n), tf.maximum(n, n[:, :1]), tf.cumsum(n, 3), tf.where(x > 0, n, n * n))
        yield from (tf.math.top_k(n, 2)[0], tf.nn.depth_to_space(n, 2), tf.nn.space_to_depth(n, 2))
    yield tf.nn.max_pool2d(fed(np.int32([2**30 + 1, 2**30, 3, 4]).reshape(1, 2, 2, 1)), 2, 1, "SAME")
    yield tf.image.non_max_suppression(tf.cast(x[0, 0], tf.half), np.float16([1, 2]), 2)


def folds():
    """Folding these would lose a whole step, or most of the digits."""
    n, one = fed(np.arange(0, 4100, 41, np.float32)[:, None]), np.ones((1, 1), np.float32)
    yield tf.floor(n @ one / 41)
    yield tf.cast(tf.nn.conv2d(n[None, None], 3 * one[None, None], 1, "SAME") * np.float32(1 / 123), tf.int32)
    far = fed(np.float32([[1e6 + 1], [1e6 + 3]]))
    yield tf.nn.bias_add(far @ one, [-1e6]) * 0.1
    yield tf.nn.bias_add(tf.nn.bias_add(far, [-1e6]), [0.01])
    yield raw.FusedBatchNormV3(
        x=far[None, None], scale=[0.3], offset=[0.01], mean=[1e6], variance=[1.0], is_training=False
    )[0]
    yield tf.nn.bias_add(tf.nn.bias_add(fed(np.uint64([[1]])), np.uint64([2**63 + 1])), np.uint64([2]))


def empty_batches():
    """Each target has a -1 beside a size that only the run tells, and that may be 0."""
    for shape in ((0, 2, 6), (2, 0, 6), (2, 3, 6)):
        for open_axes in ([0], [0, 1], [0, 1, 2]):
            x = fed(weight(*shape), open_axes)
            batch, length = tf.shape(x)[0], tf.shape(x)[1]
            targets = ([batch, -1], [-1, batch], [batch, -1, 3], [batch, length, 2, -1])
            yield from (tf.reshape(x, target) for target in targets)
        yield tf.reshape(x, [fed(np.int32(shape[0])), -1])


def diagonals():
    """A label that the result repeats puts the elements on a diagonal, among zeros."""
    vector, x = np.float32([1, np.inf, -2]), weight(2, 3, 4)
    for open_axes in ([], [0]):
        yield from (raw.Einsum(inputs=[fed(vector, open_axes)], equation=equation) for equation in ("i->ii", "i->iii"))
        yield raw.Einsum(inputs=[fed(x, open_axes)], equation="i...j->ji...ij")
        yield raw.Einsum(inputs=[fed(x, open_axes), weight(4, 2)], equation="...ab,...bc->a...ca")
    yield raw.Einsum(inputs=[fed(np.int32([[1, 2], [3, 4]]))], equation="ii->ii")


def non_finite():
    """ONNX Runtime's own operators overflow here, or lose a NaN."""
    numbers = fed(np.float32([-np.inf, -100, -30, 0, 12, 89, 200, np.inf, np.nan]))
    for dtype in (tf.float16, tf.bfloat16):
        yield from (tf.cast(op(tf.cast(numbers, dtype)), tf.float32) for op in (tf.nn.softplus, tf.sign))
    half = fed(np.float16([-100, 0, 89, 200, np.nan]))
    yield from (tf.nn.softplus(half), tf.sign(half), half * tf.tanh(tf.nn.softplus(half)))
    rows = fed(np.float32([[np.nan, 1, 2], [1, np.nan, 2], [1, 2, np.nan], [np.inf, 0, -np.inf], [1, 2, 3]]))
    for reduce in (tf.reduce_max, tf.reduce_min):
        yield from (test(reduce(rows, 1)) for test in (tf.math.is_nan, tf.math.is_finite))


def record(build, folder):
    feeds.clear()
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:
        outputs = {tensor.name: tensor for tensor in build()}
        results = session.run(outputs, feeds)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    np.savez_compressed(folder / "inputs.npz", **feeds)
    np.savez_compressed(folder / "outputs.npz", **results)


class Recurrent(tf.Module):
    """Its variables are read inside a loop, inside a condition, and by index."""

    def __init__(self):
        self.table, self.w, self.calls = tf.Variable(weight(5, 3)), tf.Variable(weight(3, 3)), tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")])
    def serve(self, ids):
        state = tf.gather(self.table, ids)
        for _ in tf.range(tf.size(ids)):
            state = tf.tanh(state @ self.w)
        if ids[0] > 1:
            state += self.table[0]
        return {"state": state @ self.w, "ids": ids}

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32, "x")])
    def double(self, x):
        return {"twice": 2 * x * self.w}

    @tf.function(input_signature=[])
    def count(self):
        return {"calls": self.calls.assign_add(1)}


def record_saved_model(folder):
    module, ids = Recurrent(), np.int32([4, 0, 2])
    shutil.rmtree(folder, ignore_errors=True)
    signatures = {"serving_default": module.serve, "double": module.double, "count": module.count}
    tf.saved_model.save(module, str(folder / "saved_model"), signatures)
    (folder / "saved_model/fingerprint.pb").unlink()
    np.savez_compressed(folder / "inputs.npz", **{"ids:0": ids})
    np.savez_compressed(folder / "outputs.npz", **{"state:0": module.serve(ids)["state"]})


def record_session(folder):
    """A SavedModel of TensorFlow 1, with both kinds of variable behind a Switch, and `predict` as its one signature."""
    v1.disable_control_flow_v2()
    shutil.rmtree(folder, ignore_errors=True)
    with tf.Graph().as_default(), v1.Session() as session:
        x, training = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder_with_default(False, [])
        w, b = v1.Variable(weight(2, 3), use_resource=False), v1.Variable(weight(3), use_resource=True)
        y = tf.cond(training, lambda: x @ w * b, lambda: x @ w + b)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder / "saved_model"))
        signature = v1.saved_model.predict_signature_def({"in": x}, {"out": y})
        builder.add_meta_graph_and_variables(session, ["serve"], {"predict": signature})
        builder.save()
        given = {x.name: weight(2, 2)}
        np.savez_compressed(folder / "inputs.npz", **given)
        np.savez_compressed(folder / "outputs.npz", **session.run({y.name: y}, given))


def record_parts(folder):
    """Variables that are stored in parts, one of them in a single part."""
    shutil.rmtree(folder, ignore_errors=True)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1, 130], "x")
        w = v1.get_variable("w", [130, 3], partitioner=v1.fixed_size_partitioner(3))
        y = x @ w + v1.get_variable("b", [3], partitioner=v1.fixed_size_partitioner(1))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder / "saved_model"), {"x": x}, {"y": y})
        given = {x.name: weight(1, 130)}
        np.savez_compressed(folder / "inputs.npz", **given)
        np.savez_compressed(folder / "outputs.npz", **session.run({y.name: y}, given))


def record_table(folder):
    """Its table gets its contents from the checkpoint, and would answer -1 without them."""
    module = tf.Module()
    module.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    module.table.insert(np.int64([1]), [5.0])
    module.serve = tf.function(lambda ids: 2 * module.table.lookup(ids), input_signature=[tf.TensorSpec([2], tf.int64)])

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int64)])
    def learn(ids):
        known = module.table.lookup(ids)
        module.table.insert(ids, known + 1)
        return known

    shutil.rmtree(folder, ignore_errors=True)
    tf.saved_model.save(module, str(folder), {"serving_default": module.serve, "learn": learn})
    (folder / "fingerprint.pb").unlink()


if __name__ == "__main__":
    cases = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("cases")
    v1.enable_control_flow_v2()
    builds = (elementwise, reductions, shapes, indexing, windows, layers, images, control_flow, branches)
    for build in (*builds, resizing, open_windows, edges, legacy):
        record(build, cases / f"operators_{build.__name__}")
    record_saved_model(cases / "saved_model_recurrent")
    record_session(cases / "saved_model_session")
    record_table(cases.with_name("saved_model_table"))
    record_parts(cases / "saved_model_parts")
    for build in (progressions, extremes, element_types, folds, doubling, empty_batches, diagonals, non_finite):
        record(build, cases / f"operators_{build.__name__}")
