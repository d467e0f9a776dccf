"""Record the operators of detectors, preprocessing and signals, as record.py does the common ones.

python tests/frontends/tensorflow/record_operators.py [FOLDER]
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from record import fed, feeds, random, raw, record, tf, v1, weight

NAN, INF = np.nan, np.inf


def corners(*shape):
    """Boxes that overlap. Some reach past the image, and some have their corners swapped."""
    starts = random.uniform(-0.1, 0.5, (*shape, 2))
    return np.concatenate([starts, starts + random.uniform(-0.2, 0.7, (*shape, 2))], -1).astype(np.float32)


def boxes():
    places, scores = fed(corners(12), [0]), fed(np.round(weight(12)), [0])  # the scores have ties
    chosen = {"boxes": places, "scores": scores, "max_output_size": 9, "iou_threshold": 0.2}
    yield raw.NonMaxSuppression(**chosen)
    for padded, least in ((False, -5.0), (True, 0.0), (True, 9.0)):
        yield from raw.NonMaxSuppressionV5(
            **chosen, score_threshold=least, soft_nms_sigma=0.0, pad_to_max_output_size=padded
        )
    for n, least in ((12, 0.0), (12, 0.9), (0, 0.0)):
        yield from tf.image.non_max_suppression_with_scores(places[:n], scores[:n], 5, 0.2, least, soft_nms_sigma=0.1)
    shared, own, marks = fed(corners(2, 9, 1), [0]), fed(corners(2, 9, 3), [0, 1]), fed(weight(2, 9, 3), [0])
    yield from tf.image.combined_non_max_suppression(shared, marks, 3, 7, 0.3, 0.6)
    yield from tf.image.combined_non_max_suppression(own, marks, 2, 40, 0.1, pad_per_class=True, clip_boxes=False)
    yield from tf.image.combined_non_max_suppression(shared, marks, 3, fed(np.int32(2)), 0.3, 9.0)


def crops():
    x, pixels = fed(weight(2, 7, 12, 2), [0, 1, 2]), fed(random.integers(0, 255, (2, 8, 6, 1), np.uint8))
    edges = [[0, 0, 1, 1], [1, 1, 0, 0], [0.1, 0.3, 1, 1], [0.7, 0.9, 1, 1], [-2, 3, -1, 4]]
    places, images = fed(np.float32([*corners(3), *edges]), [0]), fed(np.int32([0, 1] * 4), [0])
    yield tf.image.crop_and_resize(x, places, images, [4, 7], extrapolation_value=5.0)
    yield tf.image.crop_and_resize(pixels, places, images, [3, 1], "nearest")
    yield tf.image.crop_and_resize(pixels, places, images, fed(np.int32([1, 4])))
    yield tf.image.crop_and_resize(x, places[:0], images[:0], [2, 2])
    yield from (raw.ResizeArea(images=x, size=[3, 17]), raw.ResizeArea(images=pixels, size=[4, 2]))
    yield raw.ResizeArea(images=pixels, size=[3, 1], align_corners=True)
    ties = fed(np.round(weight(2, 5, 6, 3)), [0])
    yield from tf.nn.max_pool_with_argmax(ties, 3, 2, "SAME", include_batch_in_index=True)
    yield from tf.nn.max_pool_with_argmax(x, [2, 3], [2, 1], "VALID")


def colors():
    special = [[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0, 1, 1], [1, 0, 1], [-1, -2, -3], [9, -1, 200], [1, 0, 0]]
    x = fed(np.float32([*random.random((16, 3)), *np.float32(special) / 2]).reshape(2, 3, 4, 3).clip(-2, 2), [0, 1])
    yield from (raw.AdjustHue(images=x, delta=turn) for turn in (0.3, fed(np.float32(-0.9))))
    yield from (raw.AdjustSaturation(images=x, scale=factor) for factor in (0.4, 3.0))
    yield from (raw.AdjustContrastv2(images=x, contrast_factor=1.7), raw.RGBToHSV(images=x), raw.HSVToRGB(images=x))


def segments():
    x, n = fed(weight(5, 2), [0]), fed(np.int32([-7, 2, -3, 9, 4]))
    ids, mixed, picks = (fed(np.int32(i), [0]) for i in ([1, 1, 1, 3, 3], [2, -1, 0, 2, -5], [4, 0, 0, 2, 1]))
    for kind in ("Sum", "Mean", "Prod", "Max", "Min"):
        yield from (getattr(raw, f"Segment{kind}")(data=data, segment_ids=ids) for data in (x, n))
    for kind in ("Sum", "Prod", "Max", "Min"):
        unsorted = getattr(raw, f"UnsortedSegment{kind}")
        yield tf.clip_by_value(unsorted(data=x, segment_ids=mixed, num_segments=4), -9, 9)
        yield unsorted(data=n, segment_ids=mixed, num_segments=n[4])
    yield from (tf.math.segment_max(x[:0], ids[:0]), tf.math.unsorted_segment_sum(x, tf.stack([ids, mixed], 1), 4))
    for reduce in (tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n):
        yield from (reduce(x, picks, ids), reduce(x, picks, ids, 6))
    for kind in ("add", "sub", "max", "min"):
        yield getattr(tf, f"tensor_scatter_nd_{kind}")(x, tf.stack([ids, picks % 2], 1), x[:, 0] * 2)


def counts():
    ids, weights = fed(np.int32([[1, 7, 1], [0, 3, 2]]), [0]), fed(weight(2, 3), [0])
    flat, none = tf.reshape(ids, [-1]), np.float32([])
    yield from (raw.Bincount(arr=ids, size=4, weights=each) for each in (weights, np.int64([])))
    yield raw.DenseBincount(input=flat, size=ids[0, 1], weights=none)
    yield raw.DenseBincount(input=ids, size=3, weights=weights)
    yield raw.DenseBincount(input=ids, size=4, weights=none, binary_output=True)
    yield raw.DenseBincount(input=ids[:0], size=4, weights=none)
    yield raw.RaggedBincount(splits=fed(np.int64([0, 0, 4, 6, 6])), values=flat, size=4, weights=none)
    yield raw.SparseBincount(indices=tf.where(ids >= 0), values=flat, dense_shape=[3, 3], size=4, weights=none)
    x = fed(np.float32([[-INF, -1, 0, 0.1], [NAN, 2, INF, NAN]]), [0])
    yield from (raw.Bucketize(input=each, boundaries=[-1, 0.1, 0.1, 2]) for each in (x, ids, tf.cast(x, tf.float64)))
    yield raw.Bucketize(input=x, boundaries=[])
    yield from (*tf.unique(flat), *tf.unique_with_counts(flat[:0], tf.int64))
    yield from tf.unique_with_counts(fed(np.float32([2, NAN, 0, -0.0, NAN, 2, -1])))
    yield from (*tf.dynamic_partition(weights, ids % 2, 3), *tf.dynamic_partition(weights, ids[:, 0], 2))
    yield tf.dynamic_stitch([[2, 0], ids[0, 0], 2], [weights, weights[0] * 2, weights[1] * 3])
    yield raw.ParallelDynamicStitch(indices=[ids[1], [1]], data=[weights[0], [5.0]])
    yield raw.Bincount(arr=flat, size=4, weights=fed(none, [0]))


def matrices():
    wide, tall, packed = fed(weight(2, 3, 5), [0]), fed(weight(4, 3), [0, 1]), fed(weight(2, 3), [1])
    yield from (raw.MatrixDiagPart(input=wide), raw.MatrixDiag(diagonal=packed), tf.linalg.det(wide[..., :3]))
    yield raw.MatrixSetDiag(input=wide, diagonal=packed)
    yield raw.MatrixDiagPartV2(input=tall, k=[-2, 1], padding_value=9.0)
    yield raw.MatrixDiagV2(diagonal=packed, k=[-1, 0], num_rows=-1, num_cols=-1, padding_value=9.0)
    yield raw.MatrixSetDiagV2(input=wide[0], diagonal=wide[0, :2, :3], k=[0, 1])
    for x, k, align in ((wide, (-2, 3), "RIGHT_LEFT"), (tall, (-3, -1), "LEFT_RIGHT"), (tall, 1, "RIGHT_RIGHT")):
        part = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
        hidden = raw.PlaceholderWithDefault(input=-part, shape=None)  # TensorFlow's inference miscounts its axes
        yield from (part, tf.linalg.set_diag(x, hidden, k=k, align=align), tf.linalg.diag(part, k=k, align=align))
    yield from (tf.linalg.diag(packed, k=-1, num_cols=5), tf.linalg.diag(packed, num_rows=fed(np.int32(4))))
    yield from (tf.eye(tf.shape(tall)[0]), tf.linalg.band_part(wide, fed(np.int32(-1)), fed(np.int32(1))))


def sparse():
    indices, values = fed(np.int64([[3, 1], [0, 2], [3, 0], [0, 0]]), [0]), fed(weight(4), [0])
    sizes = fed(np.int64([5, 4]))
    yield from raw.SparseFillEmptyRows(indices=indices, values=values, dense_shape=sizes, default_value=9.0)
    yield from raw.SparseFillEmptyRows(indices=indices[:0], values=values[:0], dense_shape=sizes, default_value=9.0)
    yield from raw.SparseReshape(input_indices=indices, input_shape=sizes, new_shape=[2, -1, 5])
    for places, shape, each in ((indices, sizes, values), (indices[:2, 0], sizes[:1], 2.0)):
        yield raw.SparseToDense(
            sparse_indices=places, output_shape=shape, sparse_values=each, default_value=9.0, validate_indices=False
        )
    logits, lengths = fed(np.round(weight(8, 3, 3)), [0, 1]), fed(np.int32([8, 0, 5]), [0])
    yield from raw.CTCGreedyDecoder(inputs=logits, sequence_length=lengths, merge_repeated=True)
    yield from raw.CTCGreedyDecoder(inputs=logits, sequence_length=lengths, blank_index=0)
    a, b = fed(np.int32([[3, -1, 3, 2], [5, 5, 5, 5]]), [0]), fed(np.int32([[2, 7, 3], [5, 5, 5]]), [0])
    for operation in ("a-b", "b-a", "intersection", "union"):
        yield from raw.DenseToDenseSetOperation(set1=a, set2=b, set_operation=operation)


def ragged():
    outer, inner = fed(np.int64([0, 0, 3, 4]), [0]), fed(np.int64([0, 2, 2, 5, 6]), [0])
    values, limits = fed(weight(6, 2), [0]), fed(np.int32([5, -4, 1, 1]), [0])
    yield from raw.RaggedRange(starts=1, limits=limits, deltas=[2, -2, 1, -1])
    yield from raw.RaggedRange(starts=values[:, 0], limits=1.0, deltas=0.4, Tsplits=tf.int32)
    for nested, picks in (([inner], [3, 1, 0, 0]), ([outer, inner], [[2, 0], [1, 1]])):
        splits, picked = raw.RaggedGather(
            params_nested_splits=nested,
            params_dense_values=values,
            indices=fed(np.int32(picks)),
            OUTPUT_RAGGED_RANK=len(nested) + np.ndim(picks) - 1,
        )
        yield from (*splits, picked, *raw.RaggedTensorToSparse(rt_nested_splits=nested, rt_dense_values=values))
    rows = tf.RaggedTensor.from_nested_row_splits(values, [outer, inner], validate=False)
    yield from (rows.to_tensor(9.0), rows.to_tensor([8.0, 9.0], shape=[None, 2, 4, 2]))
    yield tf.RaggedTensor.from_value_rowids(
        values[:, 0], fed(np.int64([0, 0, 2, 2, 2, 3])), 5, validate=False
    ).to_tensor()


def spectra():
    x, long, open_ended = fed(weight(2, 5, 12), [0]), fed(weight(1100)), fed(weight(2, 7), [0, 1])
    z = tf.signal.rfft(x)
    yield from (tf.abs(z), tf.math.real(z), tf.math.imag(tf.math.conj(z) * z[:1] + z), tf.shape(z))
    yield from (tf.abs(tf.signal.rfft(x, [n])) for n in (7, 16))
    yield from (tf.abs(tf.signal.rfft(long))[::20], tf.math.imag(tf.signal.rfft(open_ended)))
    yield tf.abs(tf.transpose(tf.signal.stft(long[:64], 20, 8)))
    yield from (tf.math.imag(tf.signal.rfft2d(x, [4, 6])), tf.abs(tf.signal.fft(tf.cast(x, tf.complex64))))
    yield from (tf.signal.dct(x), tf.math.imag((z - (1 + 2j)) / z[:1]))
    for transform in (tf.signal.ifft, tf.signal.fft2d, tf.signal.ifft2d):
        yield tf.math.imag(transform(tf.complex(x[:, :3, :4], x[0, 0, :4])))


def scans():
    x, labels = fed(weight(5, 3), [0]), fed(np.int32([2, 0, 1, 1, 0]), [0])
    for exclusive, reverse in ((False, False), (True, True)):
        yield from (tf.math.cumprod(x, axis, exclusive, reverse) for axis in (0, -1))
    yield from raw.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.abs(x[::-1]))
    yield from raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=labels)
    for dtype in (np.int8, np.uint16, np.int32, np.int64):
        n, by = (
            fed(np.int64([-128, -7, -1, 0, 5, 127]).astype(dtype)),
            fed(np.int64([1, 2, 99, 3, -1, 6]).astype(dtype)),
        )
        yield from (tf.bitwise.left_shift(n, by), tf.bitwise.right_shift(n, by), tf.bitwise.invert(n))


def chance():
    """Only what every draw has in common is recorded."""
    x = fed(weight(40), [0])
    drawn, shuffled = tf.random.uniform([500], -2, 3, tf.int32), tf.random.shuffle(x)
    yield from (tf.reduce_min(drawn), tf.reduce_max(drawn), tf.sort(shuffled), tf.reduce_all(tf.equal(shuffled, x)))
    yield tf.random.categorical(fed(np.float32([[-INF, 3, -INF], [500, 0, 0]])), 4)


def strings():
    n = fed(np.int32([[-7, 0], [1, 2**31 - 1]]), [0])
    words = tf.gather(["Ab É", "", "ab É", "AB É"], n % 4)
    yield from (tf.equal(tf.strings.lower(each), "ab É") for each in (words, words[:0]))
    yield from (tf.not_equal(tf.strings.upper(words), "AB É"), tf.equal(tf.as_string(n > 0), "true"))
    yield tf.strings.to_number(tf.as_string(n), tf.int64)
    yield tf.strings.to_number(tf.gather(["1.5", " -2e3", "inf", "7"], n % 4))
    rows = tf.as_string(fed(np.arange(12, dtype=np.int32).reshape(2, 3, 2), [0]))
    picked = (rows[1], tf.gather(rows, [[2], [0]], axis=1), tf.map_fn(lambda row: row[::-1], rows))
    yield from (tf.equal(each, "7") for each in picked)


def not_a_number():
    rows = fed(np.float32([[NAN, 1, 2], [1, NAN, 2], [1, 2, NAN], [INF, 0, -INF], [1, 2, 3]]), [0])
    for reduce in (tf.reduce_max, tf.reduce_min):
        yield from (reduce(rows, 1), reduce(rows[1:], 0, keepdims=True), reduce(rows), reduce(rows[:0], 0))
    apart = np.float32([[0, i, 1, i + 1] for i in range(4)])
    yield raw.NonMaxSuppressionV2(
        boxes=apart, scores=fed(np.float32([1, NAN, -INF, 2])), max_output_size=4, iou_threshold=0.5
    )


def limits_of_floats():
    """Infinities, NaN and magnitudes whose squares do not fit. Quotients put all results on one scale."""
    sizes = fed(np.float32([1e-37, 1e-25, 1, 1e25, 1e36]))
    z = tf.complex(3 * sizes, -4 * sizes)
    yield from (tf.abs(z) / sizes, tf.abs(tf.complex(fed(np.float32([0, INF, NAN])), 0.0)))
    yield tf.math.imag(tf.complex(sizes, sizes) / z)
    yield raw.ResizeArea(images=fed(np.float32([1, 2, INF, 4, 5, 6, -INF]).reshape(1, 7, 1, 1)), size=[5, 2])
    rows, ids = fed(np.float32([NAN, 1, 1, NAN, INF, -INF, 2, 3])), np.int32([0, 0, 1, 1, 2, 2, 3, 3])
    yield from (tf.math.segment_max(rows, ids), tf.math.segment_min(rows, ids))
    yield from (tf.math.unsorted_segment_max(rows, ids, 4), tf.math.unsorted_segment_min(rows, ids, 4))
    for scatter in (tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min):
        yield scatter(fed(np.float32([0, 2, 0, NAN])), ids[:, None], rows)
    image = fed(np.float32([1, NAN, 2, 3, 1, 2, 3, 4]).reshape(2, 2, 2, 1))
    features = tf.nn.conv2d(image, weight(1, 1, 1, 2), 1, "SAME")
    yield from (tf.reduce_max(features, [1, 2]), tf.reduce_min(features, 1))
    yield tf.exp(image - tf.reduce_max(image, 2, keepdims=True))
    nothing = -fed(weight(2, 0, 3, 2), [1, 2])
    yield from (tf.reduce_mean(nothing, [1, 2]), 1 - tf.reduce_mean(nothing, 1, keepdims=True))
    factors = fed(np.float32([[2, 0, 1e30, 1e30, 1e30, 1e30, 3], [3, 1e30, 1e30, 0, 2, INF, 1]]))
    yield from (tf.math.cumprod(factors[0]), tf.math.cumprod(factors[1, :5], exclusive=True, reverse=True))
    yield tf.math.cumprod(factors[1, 2:])[1:]
    swings = np.float32([[1e-30, 1e30, 1e30, 1e-30, 2], [1e30, 1e-30, 1e-30, 1e30, 2]])
    for x in (fed(swings), fed(swings, [1])):
        yield from (tf.math.log(tf.math.cumprod(x, 1)), tf.math.log(tf.math.cumprod(x, 1, True, True)))
    yield tf.math.cumprod(fed(np.float32([2, 0, *[1e30] * 20]), [0]))
    yield tf.math.cumprod(fed(np.float32([*[0.1] * 400, *[10] * 500]), [0]))


def large_integers():
    """Products and powers past 2 ** 53, some of which wrap around."""
    numbers = np.int64([[3**20, 3**19, -7, 5**11, 1], [3, -1, 2, 9, 4]])
    fixed, open_ended = fed(numbers), fed(numbers, [1])
    yield from (tf.math.cumprod(open_ended, 1), tf.math.cumprod(fixed, 1, exclusive=True, reverse=True))
    yield from (tf.reduce_prod(fixed), tf.reduce_prod(open_ended, -1, keepdims=True), tf.reduce_prod(fixed[:, :0], 1))
    yield from (tf.reduce_prod(tf.cast(fixed, tf.int32), 1), tf.reduce_prod(tf.constant(numbers[0, :2])))
    exponents = np.int64([0, 1, 39, 70, 2**40 + 1])
    yield from (fixed ** fed(exponents), fixed**exponents, fixed**100, fixed**0)
    yield 31 ** fed(np.int32([0, 7, 200]))


def pipelines():
    """What an iterator or a queue gives is fed, as `--inputs` would have it."""
    kinds, shapes = [tf.float32, tf.int32], [[3], []]
    iterator = raw.IteratorV2(shared_name="", container="", output_types=kinds, output_shapes=shapes)
    queue = raw.FIFOQueueV2(component_types=kinds, shapes=shapes)
    for x, n in (
        raw.IteratorGetNext(iterator=iterator, output_types=kinds, output_shapes=shapes),
        raw.QueueDequeueV2(handle=queue, component_types=kinds),
        raw.QueueDequeueManyV2(handle=queue, n=2, component_types=kinds),
        raw.QueueDequeueUpToV2(handle=queue, n=2, component_types=kinds),
    ):
        batch = (2,) * (len(x.op.inputs) - 1)
        feeds.update({x.name: weight(*batch, 3), n.name: np.ones(batch, np.int32)})
        yield tf.gather(x, n, axis=-1)


def quantized():
    """Two layers as the old `quantize_weights` tool leaves them, with filters and biases in 8 bits."""

    def stored(*shape):
        levels = tf.constant(random.integers(0, 256, shape, np.uint8), tf.quint8)
        return tf.quantization.dequantize(levels, -0.7, 0.9, "MIN_FIRST")

    x = tf.nn.bias_add(tf.nn.conv2d(fed(weight(1, 4, 4, 3)), stored(3, 3, 3, 2), 1, "SAME"), stored(2))
    yield tf.nn.bias_add(tf.nn.depthwise_conv2d(tf.nn.relu(x), stored(3, 3, 2, 2), [1] * 4, "SAME"), stored(4))


def other_versions():
    """Forms of common operators that TensorFlow's own functions seldom build."""
    x, n = fed(weight(2, 3, 3), [0]), fed(np.int32([[[-7, 12], [5, 3]]]))
    yield from (raw.BatchMatMul(x=x, y=x, adj_y=True), raw.BatchMatMulV3(x=n, y=n, Tout=tf.int32))
    yield from (raw.BiasAddV1(value=x, bias=x[0, 0]), raw.Reciprocal(x=x), tf.ensure_shape(x, [None, 3, 3]))
    yield from (
        raw.BitwiseAnd(x=n, y=6),
        raw.BitwiseOr(x=n, y=6),
        tf.abs(tf.reduce_mean(tf.random.normal([999]))) < 0.5,
    )
    yield raw.NonMaxSuppressionV2(boxes=corners(3), scores=x[0, 0], max_output_size=2, iou_threshold=0.1)


def save(folder, module, given, options=None):
    shutil.rmtree(folder, ignore_errors=True)
    serve = tf.function(module.serve, input_signature=[tf.TensorSpec([None, *given.shape[1:]], given.dtype, "x")])
    tf.saved_model.save(module, str(folder / "saved_model"), serve, options)
    (folder / "saved_model/fingerprint.pb").unlink()
    np.savez_compressed(folder / "inputs.npz", **{"x:0": given})
    np.savez_compressed(folder / "outputs.npz", **{f"{key}:0": y for key, y in serve(given).items()})


class Tables(tf.Module):
    """Its tables get their contents from constants, from a text file and from the checkpoint."""

    def __init__(self, file):
        listed, column = tf.lookup.KeyValueTensorInitializer, tf.lookup.TextFileInitializer
        self.words = tf.lookup.StaticHashTable(listed(np.int64([7, -3, 2**40]), ["é", "b", ""]), "?")
        self.lines = tf.lookup.StaticHashTable(column(file, tf.string, -2, tf.int64, -1, value_index_offset=2), -1)
        self.cells = tf.lookup.StaticHashTable(column(file, tf.string, 0, tf.float32, 1, 2, ","), 0.5)
        self.saved = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 9)
        self.saved.insert(["b", "", "?" * 200], [1, 2, 3])
        self.empty = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 4)

    def serve(self, x):
        words, total = self.words[x], tf.constant(0)
        for i in tf.range(tf.shape(x)[0]):
            total += tf.reshape(self.saved[words[i, 0]], [])
        found = {"lines": self.lines[tf.gather(["b,2", "b", "?,3"], x % 3)], "cells": self.cells[words]}
        return found | {"saved": self.saved[words], "empty": self.empty[x], "size": self.lines.size(), "total": total}


class Sliced(tf.Module):
    def __init__(self):
        self.w = tf.Variable(weight(5, 30))

    def serve(self, x):
        return {"y": x @ self.w}


def record_frozen_table(folder):
    """A session must run `init_all_tables` first. The keys are strings in `tensor_content`."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, keys = v1.placeholder(tf.int32, [None], "x"), tf.constant(["a", "", "ccc"], name="keys")
        listed = tf.lookup.KeyValueTensorInitializer(keys, tf.cast(tf.range(tf.size(keys)), tf.int64))
        y = v1.lookup.StaticHashTable(listed, -1).lookup(tf.gather(["ccc", "z", ""], x))
        session.run(v1.tables_initializer())
        given = {x.name: np.int32([0, 1, 2])}
        folder.mkdir(exist_ok=True)
        np.savez_compressed(folder / "inputs.npz", **given)
        np.savez_compressed(folder / "outputs.npz", **session.run({y.name: y}, given))
    message = graph.as_graph_def()
    (stored,) = (node.attr["value"].tensor for node in message.node if node.name == "keys")
    stored.tensor_content = bytes(map(len, stored.string_val)) + b"".join(stored.string_val)
    stored.ClearField("string_val")
    (folder / "model.pb").write_bytes(message.SerializeToString(deterministic=True))


if __name__ == "__main__":
    cases = Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(__file__).with_name("cases")
    builds = (boxes, crops, colors, segments, counts, matrices, sparse, ragged, spectra, scans, chance, strings)
    for build in (*builds, not_a_number, pipelines, quantized, other_versions, limits_of_floats, large_integers):
        record(build, cases / f"operators_{build.__name__}")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("words.txt").write_bytes("é,1.5\r\nb,2\r\n?,3".encode())
        save(cases / "saved_model_tables", Tables("words.txt"), np.int64([[7, -3], [2**40, 0], [-3, 2]]))
    slicing = tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(250))
    save(cases / "saved_model_slices", Sliced(), weight(2, 5), slicing)
    record_frozen_table(cases / "frozen_table")
