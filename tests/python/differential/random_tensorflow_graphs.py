"""Seeded TensorFlow graphs over channels-last pictures, of the same kind as those of random_graphs.py."""

import math
import random

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
MOST_ELEMENTS = 6000


class RandomTensorFlowGraph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        shape = [
            self.pick([1, 1, 2]),
            self.random.randint(1, 11),
            self.pick([1, 4, 7, 12, 33]),
            self.pick([1, 3, 8, 17]),
        ]
        self.input = self.noise(*shape)
        with v1.Graph().as_default() as self.graph:
            self.tensors = [v1.placeholder(tf.float32, shape, "x")]
            for _ in range(self.random.randint(3, 14)):
                self.grow()
            inner = self.random.sample(range(len(self.tensors)), self.random.randint(0, min(2, len(self.tensors))))
            self.outputs = {f"y{i}": i for i in sorted({len(self.tensors) - 1, *inner})}
            for name, index in self.outputs.items():
                tf.identity(self.tensors[index], name)

    def grow(self):
        x = self.pick(self.tensors) if self.random.random() < 0.25 else self.tensors[-1]
        rules = [self.convolution] * 3 + [self.arithmetic, self.movement] * 2
        y = self.pick([*rules, self.activation, self.pooling, self.normalization, self.resizing])(x, *x.shape)
        if 0 < math.prod(y.shape) <= MOST_ELEMENTS:
            self.tensors.append(y)

    def noise(self, *shape, scale=1.0):
        return np.asarray(self.numbers.standard_normal(shape) * scale, np.float32)

    def window(self, height, width):
        kernel = [self.pick([1, 2, 3, 3, 5]) for _ in range(2)]
        fits = kernel[0] <= height and kernel[1] <= width
        return kernel, self.pick([1, 1, 2, 3]), self.pick(["SAME", "VALID"]) if fits else "SAME"

    def convolution(self, x, batch, height, width, channels):
        kernel, stride, padding = self.window(height, width)
        dilation = self.pick([1, 2]) if stride == 1 and padding == "SAME" else 1
        filters, kind = self.pick([1, 2, 8, 19]), self.pick(["plain", "plain", "depthwise", "transposed"])
        scale = (math.prod(kernel) * (1 if kind == "depthwise" else channels)) ** -0.5
        if kind == "plain":
            y = tf.nn.conv2d(
                x, self.noise(*kernel, channels, filters, scale=scale), stride, padding, dilations=dilation
            )
        elif kind == "depthwise":
            weights = self.noise(*kernel, channels, min(filters, 2), scale=scale)
            y = tf.nn.depthwise_conv2d(x, weights, [1, stride, stride, 1], padding, dilations=[dilation] * 2)
        else:
            size = [batch, height * stride, width * stride, filters]
            y = tf.nn.conv2d_transpose(x, self.noise(*kernel, filters, channels, scale=scale), size, stride, "SAME")
        return tf.nn.bias_add(y, self.noise(y.shape[3])) if self.pick([0, 1]) else y

    def pooling(self, x, batch, height, width, channels):
        if self.pick([0, 1]):
            return self.pick([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, *self.window(height, width))
        return self.pick([tf.reduce_mean, tf.reduce_max])(x, self.pick([[1, 2], [3], [0], [-2]]), keepdims=True)

    def activation(self, x, *shape):
        functions = [tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu, tf.sigmoid, tf.tanh, tf.nn.gelu, tf.abs]
        return self.pick(
            [*functions, tf.nn.softmax, lambda x: x * tf.sigmoid(x), lambda x: x * tf.nn.relu6(x + 3) / 6]
        )(x)

    def arithmetic(self, x, *shape):
        earlier = [y for y in self.tensors if all(a in (b, 1) for a, b in zip(y.shape, shape, strict=True))]
        constant = self.noise(*[self.pick([1, size]) for size in shape][self.pick([0, 1, 3, 3, 4]) :])
        other = self.pick(earlier) if self.pick([0, 1]) else constant
        if self.random.random() < 0.3:
            return x * tf.sigmoid(other)
        return self.pick([tf.add, tf.subtract, tf.maximum, tf.minimum])(*self.random.sample([x, other], 2))

    def normalization(self, x, batch, height, width, channels):
        scale, offset, mean = (self.noise(channels) for _ in range(3))
        variance = 1 + np.abs(self.noise(channels))
        return v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]

    def resizing(self, x, batch, height, width, channels):
        size = [self.pick([height, 2 * height, 5]), self.pick([2 * width, 3])]
        return v1.image.resize_bilinear(
            x, size, **self.pick([{}, {"align_corners": True}, {"half_pixel_centers": True}])
        )

    def movement(self, x, batch, height, width, channels):
        margins = [[0, 0], *([self.random.randrange(min(size, 3)) for _ in range(2)] for size in x.shape[1:])]
        steps = [slice(self.pick([None, 1, -1]), None, self.pick([1, 1, 2, -1])) for _ in range(3)]
        moves = [
            lambda: tf.transpose(x, self.random.sample(range(4), 4)),
            lambda: tf.reshape(
                x, self.pick([[batch, -1, 1, channels], [batch, width, height, -1], [1, batch, -1, width]])
            ),
            lambda: tf.concat(
                [x, self.pick([y for y in self.tensors if y.shape == x.shape])], self.pick([1, 2, 3, -1])
            ),
            lambda: tf.pad(x, margins, self.pick(["CONSTANT", "CONSTANT", "REFLECT", "SYMMETRIC"])),
            lambda: x[:, steps[0], steps[1], steps[2]],
            lambda: tf.nn.depth_to_space(x, 2) if channels % 4 == 0 else tf.reverse(x, [2]),
        ]
        return self.pick(moves)()
