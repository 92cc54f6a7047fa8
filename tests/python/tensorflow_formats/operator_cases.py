"""Operator cases for both readers, written with TensorFlow. Importing this module imports TensorFlow.

A case's parameters name the arrays of INPUTS that it reads. It returns a tensor or a sequence of tensors.
"""

# ruff: noqa: E501
import inspect

import numpy as np
import tensorflow as tf

from support import noise

raw = tf.raw_ops
v1 = tf.compat.v1

CORNERS = np.random.default_rng(1).uniform(0, 0.6, (2, 30, 2)).astype(np.float32)
INPUTS = {
    "x": noise(2, 7, 8, 4),
    "y": noise(2, 7, 8, 4, seed=1),
    "volume": noise(1, 4, 5, 6, 2),
    "sound": noise(2, 19, 4),
    "m": noise(5, 6),
    "whole": np.arange(-11, 13, dtype=np.int32).reshape(4, 6),
    "picks": np.array([[2, 0, 1], [3, 3, 0]], np.int32),
    "at": np.array(2, np.int32),
    "boxes": np.concatenate([CORNERS, CORNERS + 0.45], axis=-1),
    "scores": np.random.default_rng(2).uniform(0, 1, (2, 30, 3)).astype(np.float32),
}


def parameters(case):
    return list(inspect.signature(case).parameters)


def results(case, tensors):
    return tf.nest.flatten(case(*(tensors[name] for name in parameters(case))))


def weights(*shape):
    return noise(*shape, seed=7) / 3


def dilated(x, layer, rates, padding="SAME"):
    """`layer` between SpaceToBatchND and BatchToSpaceND, as TensorFlow 1 wrote a dilated convolution."""
    reach = [[rate, rate] if padding == "SAME" else [0, 0] for rate in rates]
    pads, crops = tf.required_space_to_batch_paddings(tf.shape(x)[1 : 1 + len(rates)], rates, reach)
    return tf.batch_to_space(layer(tf.space_to_batch(x, rates, pads)), rates, crops)


def convolved(x, padding="VALID"):
    return tf.nn.conv2d(x, weights(3, 3, 4, 5), 1, padding)


def normalised(x, channels=4, **options):
    scale, offset, mean, variance = weights(4, channels)
    return raw.FusedBatchNormV3(x=x, scale=scale, offset=offset, mean=mean, variance=variance**2 + 0.1, **options)


def resized(op, x, **options):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    return [
        op(images=x, size=size, **mode, **options)
        for mode in modes
        for size in ([13, 19], [3, 4], tf.shape(x)[1:3] * 2)
    ]


def masked_and_back(sound):
    spectra = tf.signal.stft(tf.transpose(sound, [0, 2, 1]), 8, 4)
    return tf.signal.inverse_stft(spectra * tf.cast(tf.sigmoid(tf.abs(spectra)), tf.complex64), 8, 4)


def complex_arithmetic(m):
    z = tf.complex(m, m[0] + 3)
    moved = tf.concat([tf.transpose(z)[1:, ::2], tf.gather(z, [0, 2], axis=-1)], -1)
    values = [tf.exp(z * 0.5j) / z - tf.math.conj(z), moved, *tf.split(z, 2, -1), tf.reduce_sum(z, -1)]
    values += [tf.signal.fft(z), tf.signal.ifft(z), z + v1.constant([1, 2 + 3j], tf.complex64, [6])]
    others = [tf.shape(z), tf.math.angle(z), tf.cast(z, tf.float32), tf.signal.irfft(z, [7]), tf.signal.irfft(z, [14])]
    return [part(value) for value in values for part in (tf.math.real, tf.math.imag)] + others


def speech_features(sound):
    sound = tf.reshape(sound, [-1, 2])
    power = raw.AudioSpectrogram(input=sound, window_size=50, stride=7, magnitude_squared=True)
    options = {"filterbank_channel_count": 8, "dct_coefficient_count": 5, "upper_frequency_limit": 3500}
    return raw.AudioSpectrogram(input=sound, window_size=16, stride=9), raw.Mfcc(
        spectrogram=power, sample_rate=8000, **options
    )


def block_lstms(m):
    x = tf.reshape(m, [5, 2, 3])
    cell = {"cs_prev": weights(2, 4), "h_prev": -weights(2, 4), "w": weights(7, 16), "b": weights(16)}
    cell |= dict(zip(("wci", "wcf", "wco"), weights(3, 4), strict=True))
    return [
        raw.BlockLSTM(seq_len_max=5, x=x, cell_clip=0.3, use_peephole=True, **cell),
        raw.BlockLSTMV2(seq_len_max=5, x=x, **cell),
        raw.BlockLSTM(seq_len_max=3, x=x, forget_bias=0, cell_clip=-1, **cell).h,
        raw.LSTMBlockCell(x=x[0], **cell),
    ]


def moments_by_hand(x):
    mean = tf.reduce_mean(x, [1, 2], keepdims=True)
    variance = tf.reduce_mean(tf.math.squared_difference(x, tf.stop_gradient(mean)), [1, 2], keepdims=True)
    factor = tf.math.rsqrt(variance + 1e-3) * weights(4)
    return x * factor + (weights(1, 4) - mean * factor)


def counted_loop(m, at):
    step = lambda i, total, grown: (i + 1, tf.tanh(total @ weights(6, 6)) + m, tf.concat([grown, total[:1]], 0))  # noqa: E731
    shapes = (at.shape, m.shape, tf.TensorShape([None, None]))
    return tf.while_loop(lambda i, *_: i < at + 2, step, (at - 1, m, m), shape_invariants=shapes)


def branches(x, at):
    inner = lambda: tf.cond(at > 5, lambda: x - 1, lambda: tf.nn.relu(x) * weights(4))  # noqa: E731
    return tf.cond(at > 1, inner, lambda: x * 2), tf.cond(at < 1, lambda: tf.constant(1.0), lambda: tf.reduce_sum(x))


# fmt: off
#: TFLite has builtins for all of these.
COMMON = {
    "unary": lambda x: [f(x) for f in (tf.abs, tf.negative, tf.sign, tf.floor, tf.math.ceil, tf.round, tf.exp, tf.sin,
                                       tf.cos, tf.tanh, tf.sigmoid, tf.square, tf.zeros_like, tf.ones_like)],
    "positive": lambda x: [f(tf.abs(x) + 0.5) for f in (tf.sqrt, tf.math.rsqrt, tf.math.log)],
    "activations": lambda x: [tf.nn.relu(x), tf.nn.relu6(x * 5), tf.nn.elu(x), tf.nn.leaky_relu(x, 0.3), tf.nn.gelu(x, True),
                              tf.maximum(0.1 * x, x), x * tf.nn.relu6(x + 3) * (1 / 6), tf.clip_by_value(x, -1, 1),
                              tf.nn.relu(x) - weights(4) * tf.nn.relu(-x), tf.nn.softmax(x), tf.nn.log_softmax(x)],
    "binary": lambda x, y: [x + y, x - y[0], x * y[:, :1], x / (y * y + 1), tf.minimum(x, y), tf.maximum(x, y),
                            tf.abs(x) ** y, tf.math.squared_difference(x, y), tf.add_n([x, y, x]), tf.atan2(x, y),
                            x // 0.75, x % -0.75],
    "integers": lambda whole: [whole // 4, whole // -4, whole % 5, whole % -5, whole * whole - 3, tf.abs(whole),
                               tf.bitwise.bitwise_xor(whole, 5), tf.bitwise.right_shift(whole, 1)],
    "logic": lambda x, y: [x < y, x <= y, x > y, x >= y, tf.equal(tf.round(x), 0), tf.not_equal(tf.round(x), 0),
                           (x > 0) & (y > 0), (x > 0) | ~(y > 0), tf.where(x > 0, x, y[0]), v1.where(x[:, 0, 0, 0] > 0, x, y)],
    "casts": lambda x: [tf.cast(x * 9, tf.int32), tf.cast(tf.abs(x) * 9, tf.uint8), tf.cast(x > 0, tf.float32)],
    "reductions": lambda x: [tf.reduce_sum(x, [1, -1]), tf.reduce_mean(x, [1, 2], True), tf.reduce_max(x), tf.reduce_min(x, 0),
                             tf.reduce_prod(x, 3), tf.reduce_any(x > 1, 1), tf.reduce_all(x > -1, -1), tf.argmax(x, 2),
                             tf.argmin(x, -1, tf.int32), tf.nn.l2_normalize(x, -1), *tf.math.top_k(x, 3)],
    "cumsum": lambda x: [tf.cumsum(x, 1), tf.cumsum(x, -2, exclusive=True, reverse=True)],
    "products": lambda x, y, m: [m @ weights(6, 3) + weights(3), tf.matmul(m, m, transpose_a=True), tf.matmul(m, m, transpose_b=True),
                                 tf.matmul(x, y, adjoint_b=True), tf.matmul(x, y[0], adjoint_a=True), x @ weights(4, 3)],
    "conv2d": lambda x: [tf.nn.relu6(tf.nn.bias_add(tf.nn.conv2d(x, weights(3, 2, 4, 5), strides, padding), weights(5)))
                         for strides in (1, 2, [1, 3, 2, 1]) for padding in ("SAME", "VALID")],
    "conv2d_forms": lambda x: [tf.nn.conv2d(x, weights(3, 3, 4, 5), 1, "SAME", dilations=[1, 2, 3, 1]),
                               tf.nn.conv2d(x, weights(3, 3, 4, 5), 2, [[0, 0], [1, 2], [0, 3], [0, 0]])],
    "depthwise": lambda x: [tf.nn.depthwise_conv2d(x, weights(3, 2, 4, multiplier), [1, stride, stride, 1], "SAME")
                            for multiplier in (1, 3) for stride in (1, 2)],
    "conv3d": lambda volume: [tf.nn.conv3d(volume, weights(2, 3, 2, 2, 3), [1, 1, 2, 3, 1], "SAME"),
                              tf.nn.conv3d_transpose(volume, weights(2, 3, 2, 3, 2), [1, 4, 9, 18, 3], [1, 1, 2, 3, 1], "SAME")],
    "transposed": lambda x: [tf.nn.relu(tf.nn.conv2d_transpose(x, weights(k, 3, 5, 4), [2, h, w, 5], 2, padding) + weights(5))
                             for k, h, w, padding in ((4, 14, 15, "SAME"), (1, 14, 16, "SAME"), (3, 13, 16, "SAME"),
                                                      (3, 15, 18, "VALID"), (2, 15, 17, "VALID"))],
    "transposed_by_shape": lambda x: tf.nn.conv2d_transpose(x, weights(3, 4, 4, 4), tf.shape(x) * [1, 2, 2, 1], 2, "SAME"),
    "pools": lambda x: [pool(x, [3, 2], [2, 3], padding) for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d) for padding in ("SAME", "VALID")],
    "dilated": lambda x: [dilated(x, lambda t: tf.nn.relu(normalised(convolved(t) + weights(5), 5, is_training=False).y), [2, 3]),
                          dilated(x, convolved, [3, 2], "VALID"),
                          tf.nn.separable_conv2d(x, weights(3, 3, 4, 2), weights(1, 1, 8, 3), [1] * 4, "SAME", dilations=[2, 2])],
    "dilated_1d": lambda sound: dilated(sound, lambda t: tf.nn.conv1d(t, weights(3, 4, 5), 1, "VALID"), [4]),
    "blocks": lambda x: [tf.space_to_batch(x, [2, 3], [[1, 0], [2, 2]]), tf.batch_to_space(x, [1, 2], [[1, 0], [2, 1]]),
                         dilated(x, lambda t: tf.nn.max_pool2d(convolved(t, "SAME"), 3, 1, "VALID"), [2, 2]),
                         tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x[:, :6], 2)],
    "norms": lambda x: [normalised(x, is_training=False, epsilon=0.01).y, moments_by_hand(x), tf.nn.lrn(x, 1, 2.0, 0.3, 0.6)],
    "resize": lambda x: resized(raw.ResizeBilinear, x) + resized(raw.ResizeNearestNeighbor, x),
    "shapes": lambda x: [tf.shape(x), tf.shape(x, tf.int64), tf.size(x), tf.rank(x), tf.reshape(x, [tf.shape(x)[0], -1]),
                         tf.fill(tf.shape(x)[1:3], 1.5), tf.range(1, tf.shape(x)[2], 2), tf.expand_dims(x, -2),
                         tf.squeeze(x[:1, :, :1], [0, 2]), tf.transpose(x, [2, 0, 3, 1]), tf.tile(x, [1, 2, 1, 3]),
                         tf.broadcast_to(x[0, :, :1], tf.shape(x)), tf.stack(tf.unstack(tf.shape(x))[::-1])],
    "joins": lambda x, y: [tf.concat([x, y, x], -2), tf.stack([x, y], 2), tf.stack([x, y], -1), *tf.unstack(x, 4, -1),
                           *tf.split(x, 2, 2), *tf.split(x, [2, -1, 1], 1)],
    "slices": lambda x, at: [tf.slice(x, [0, 1, 2, 0], [-1, 3, -1, 1]), tf.slice(x, [0, at, 0, 0], [1, at + 1, at - 3, 4]),
                             x[1], x[:, -1], x[..., ::-1], x[:, -100:100:3],
                             x[:, at], x[:, at - 3, at:], x[:, :at, ::-3], tf.reverse(x, [1, 2])],
    "pads": lambda x: [tf.pad(x, [[0, 0], [1, 2], [3, 0], [0, 1]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")]
                      + [tf.pad(x, [[0, 0], [1, 1], [0, 0], [2, 0]], constant_values=-2.5)],
    "gathers": lambda x, m, picks: [tf.gather(m, picks), tf.gather(x, picks, axis=2), tf.gather(x, picks, axis=1, batch_dims=1),
                                    tf.gather_nd(m, picks[:, :2]), tf.gather(weights(9, 4), picks), tf.one_hot(picks - 1, 3),
                                    tf.one_hot(picks, 4, 5.0, -1.0, axis=1), tf.where(m > 0.5)],
    "scatters": lambda m, picks: [tf.scatter_nd(picks[1, :, None], m[:3], [5, 6]), tf.math.segment_sum(m, [0, 0, 1, 1, 2]),
                                  *(f(m, [2, 0, -1, 2, 0], 4) for f in (tf.math.unsorted_segment_sum, tf.math.unsorted_segment_prod)),
                                  *(f(m, [2, 0, 1, 2, 0], 3) for f in (tf.math.unsorted_segment_max, tf.math.unsorted_segment_min)),
                                  raw.SparseToDense(sparse_indices=picks[:, :2], output_shape=[4, 4], sparse_values=m[0, :2], default_value=9.0)],
    "matrices": lambda m, sound: [tf.linalg.diag(m), tf.linalg.set_diag(m, m[:, 0]), tf.reverse_sequence(sound, [5, 19], 1, 0),
                                  raw.Bucketize(input=m, boundaries=[-1, 0, 0.5])],
    "spectrum": lambda sound: [tf.abs(tf.signal.rfft(sound[..., 0], [32])), tf.math.real(tf.signal.rfft2d(sound, [8, 4])),
                               tf.math.imag(tf.signal.rfft2d(sound, [8, 4]))],
    "suppression": lambda boxes, scores: raw.NonMaxSuppressionV4(boxes=boxes[0], scores=scores[0, :, 0], max_output_size=12,
                                                                 iou_threshold=0.4, score_threshold=0.3, pad_to_max_output_size=True),
    "loop": counted_loop,
    "branches": branches,
}


def stored_bytes(dtype, shape=(256,)):
    proto = tf.make_tensor_proto(np.arange(256, dtype=np.uint8).reshape(shape))
    proto.dtype = dtype.as_datatype_enum
    attributes = {"value": v1.AttrValue(tensor=proto), "dtype": v1.AttrValue(type=proto.dtype)}
    return v1.get_default_graph().create_op("Const", [], [dtype], attrs=attributes).outputs[0]


@tf.function
def inner_function(a, b):
    return tf.math.top_k(a * b, 2).indices, a, tf.split(b, 2, -1)[1]


@tf.function
def outer_function(a):
    return inner_function(a, a + 1), inner_function(-a, tf.constant(weights(4)))


def recurrence(sound):
    steps = tf.transpose(sound, [1, 0, 2])
    return tf.scan(lambda state, frame: tf.tanh(state @ weights(4, 4) + frame), steps, steps[0]), tf.map_fn(tf.reduce_sum, steps)


TENSORFLOW_ONLY = {
    "new_axes": lambda x: [x[:, 5:1:-2, None, ..., 2], x[None, -1, ..., None], x[..., None, 1:, -1]],
    "more_unary": lambda x: [f(tf.tanh(x) * 0.9) for f in (tf.asin, tf.acos, tf.atan, tf.atanh, tf.asinh, tf.sinh, tf.cosh, tf.tan, tf.math.erf,
                                                           tf.math.erfc, tf.math.expm1, tf.math.log1p, tf.nn.selu, tf.nn.softplus, tf.nn.softsign,
                                                           tf.math.rint, tf.nn.l2_loss)] + [tf.acosh(x * x + 1.5), tf.math.reciprocal(x * x + 1)],
    "special_values": lambda x: [f(tf.round(x) / tf.round(x / 2)) for f in (tf.math.is_nan, tf.math.is_inf, tf.math.is_finite)]
                                + [tf.math.divide_no_nan(x, tf.round(x)), tf.math.multiply_no_nan(x, tf.round(x)), tf.math.xdivy(tf.round(x), x),
                                   tf.math.xlogy(tf.round(x), x * x), raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=1.0)],
    "more_integers": lambda whole: [tf.truncatediv(whole, 4), tf.truncatemod(whole, 4), whole & 6, whole | 9, ~whole, tf.bitwise.left_shift(whole, 2)],
    "more_shapes": lambda x, m, at: [*tf.shape_n([x, m]), tf.roll(x, [2, -11], [1, 2]), tf.linalg.band_part(m, 1, 2), tf.linalg.band_part(m, -1, 0),
                                     raw.LinSpace(start=-1.0, stop=m[0, 0], num=at + 3), raw.Concat(concat_dim=1, values=[m, m]),
                                     tf.broadcast_dynamic_shape(tf.shape(x[:, :1]), tf.shape(x[0])), tf.math.reduce_euclidean_norm(x, 1),
                                     raw.SpaceToBatch(input=x, paddings=[[0, 1], [0, 0]], block_size=2)],
    "updates": lambda m, picks: [f(m, picks[0, :, None], m[2:] * 2) for f in (tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add,
                                                                              tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min)],
    "einsum": lambda x, y: [raw.Einsum(inputs=[x, y], equation="bqhd,bkhd->bhqk"), raw.Einsum(inputs=[x, weights(4, 3, 2)], equation="...c,cde->...de")],
    "grouped": lambda x: tf.nn.conv2d(tf.stack(tf.unstack(x, 4, -1), -1), weights(3, 3, 2, 6), 1, "SAME"),
    "more_pools": lambda x, volume: [tf.nn.max_pool3d(volume, 2, 2, "SAME"), tf.nn.avg_pool3d(volume, 3, 2, "SAME"),
                                     raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="SAME"),
                                     tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [2, 0], [0, 0]])],
    "argmax_pool": lambda x: [tf.nn.max_pool_with_argmax(x, 3, 2, "SAME", include_batch_in_index=flag) for flag in (False, True)],
    "patches": lambda x: tf.image.extract_patches(tf.concat([x[..., i, None] for i in range(3)], -1), [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
    "batch_statistics": lambda x: normalised(x, is_training=True)[:3],
    "fused_padding": lambda x: [raw.FusedPadConv2D(input=x[:1], paddings=[[0, 0], [1, 1], [2, 1], [0, 0]], filter=weights(3, 3, 4, 5), mode="REFLECT",
                                                   strides=[1] * 4, padding="VALID"),
                                raw.FusedResizeAndPadConv2D(input=x[:1], size=[9, 11], paddings=[[0, 0], [1, 1], [2, 1], [0, 0]], filter=weights(3, 3, 4, 5),
                                                            mode="SYMMETRIC", strides=[1] * 4, padding="SAME", resize_align_corners=True)],
    "bicubic": lambda x: [raw.ResizeBicubic(images=x, size=[14, 32], half_pixel_centers=flag) for flag in (False, True)],
    "crops": lambda x, boxes: [tf.image.crop_and_resize(x, boxes[0, :4] * 1.3 - 0.2, [0, 1, 1, 0], size, method, -3.0)
                               for size in ([3, 5], [1, 2]) for method in ("bilinear", "nearest")],
    "more_suppression": lambda boxes, scores: [tf.image.non_max_suppression(boxes[0], scores[0, :, 1], 9, 0.3),
                                               tf.image.non_max_suppression_with_scores(boxes[1], scores[1, :, 0], 20, 0.5, 0.4),
                                               tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 4, 10, 0.4, 0.85)],
    "fake_quant": lambda x: [tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2.3, 5), raw.FakeQuantWithMinMaxVars(inputs=x, min=0.2, max=1.0),
                             raw.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=[-1.0, 0, -2, 0], max=[1.2, 3, -0.5, 0], narrow_range=True),
                             tf.quantization.quantize_and_dequantize_v2(x, -1.0, 2.0, range_given=True, num_bits=4),
                             tf.quantization.quantize_and_dequantize_v2(x, [0.0] * 4, [0.0] * 4, narrow_range=True, axis=3, round_mode="HALF_UP")],
    "dequantize": lambda m: [m[0, 0] + raw.Dequantize(input=stored_bytes(dtype), min_range=-1.3, max_range=2.1, mode=mode)
                             for dtype in (tf.quint8, tf.qint8) for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")]
                            + [raw.Dequantize(input=stored_bytes(tf.qint8, (8, 2, 16)), min_range=[-3.0, -1], max_range=[1.0, 2], mode="SCALED",
                                              narrow_range=True, axis=1)],
    "constants": lambda at: [tf.cast(at, dtype) * v1.constant([1, 2], dtype, [2, 3]) for dtype in (tf.float32, tf.float16, tf.float64, tf.int64, tf.uint8)]
                            + [(at > 0) & v1.constant([True, False], shape=[4])],
    "passing": lambda x, m: [*tf.identity_n([x, m]), tf.debugging.check_numerics(x, "x"), raw.Snapshot(input=m), v1.placeholder_with_default(2.0, []) * m],
    "calls": lambda x: outer_function(x),
    "switch_case": lambda m, at: [tf.switch_case(at + shift, [lambda: m + 1, lambda: m * 2, lambda: -m]) for shift in (-2, -1, 5)],
    "lists": recurrence,
    "inverse_spectrum": masked_and_back,
    "complex": complex_arithmetic,
    "cepstrum": lambda m: tf.signal.mfccs_from_log_mel_spectrograms(tf.reshape(m, [5, 6])),
    "speech_features": speech_features,
    "block_lstm": block_lstms,
}
# fmt: on
ALL = COMMON | TENSORFLOW_ONLY
