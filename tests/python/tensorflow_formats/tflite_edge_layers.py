"""Edge cases of TFLite's layers, subgraphs and custom operators."""

import itertools

import numpy as np
from edge_model import case, each
from flat_model import INT2, RESOURCE, UINT4, byte, int32, quantised, real

SAME, VALID = 0, 1
TANH = 4
#: Padding, strides, dilations and activation.
WINDOWS = [
    (SAME, 1, 1, 1, 1, 0),
    (SAME, 2, 3, 1, 1, 1),
    (VALID, 3, 1, 1, 2, 2),
    (SAME, 2, 2, 2, 3, 3),
    (SAME, 9, 1, 1, 1, TANH),
]


def window(padding, down, across, dilation_down, dilation_across, activation, dilates=True):
    options = {"padding": padding, "stride_h": down, "stride_w": across, "fused_activation_function": activation}
    return options | ({"dilation_h_factor": dilation_down, "dilation_w_factor": dilation_across} if dilates else {})


@case("CONV_2D DEPTHWISE_CONV_2D")
def convolutions(m):
    x = m.x(m.eighths(2, 7, 6, 4))
    for settings, kernel in itertools.product(WINDOWS, [(1, 1), (2, 3), (4, 2)]):
        for depth in 4, 2:
            m.op("CONV_2D", [x, m.eighths(6, *kernel, depth), m.eighths(6)], options="Conv2D", **window(*settings))
        weights = [m.eighths(1, *kernel, 8), m.eighths(8)]
        m.op("DEPTHWISE_CONV_2D", [x, *weights], options="DepthwiseConv2D", depth_multiplier=2, **window(*settings))
    m.op(
        "CONV_2D", [x, m.given(m.eighths(3, 2, 2, 4), real), m.x(m.eighths(3))], options="Conv2D", **window(*WINDOWS[0])
    )
    m.op(
        "CONV_2D",
        [m.x(m.any("float32", 1, 6, 6, 1)), m.eighths(2, 1, 1, 1), m.eighths(2)],
        options="Conv2D",
        **window(*WINDOWS[0]),
    )


@case("TRANSPOSE_CONV")
def transposed_convolutions(m):
    x = m.x(m.eighths(2, 3, 4, 2))
    for padding, stride, kernel, extra in itertools.product([SAME, VALID], [1, 2, 3], [1, 2, 4], [0, 1]):
        sizes = [
            size * stride - extra * (stride - 1)
            if padding == SAME
            else (size - 1) * stride + kernel + extra * (stride - 1)
            for size in (3, 4)
        ]
        sizes = [2, *sizes, 3]
        operands = [m.given(sizes) if kernel == 2 else sizes, m.eighths(3, kernel, kernel, 2), x, m.eighths(3)]
        options = window(padding, stride, stride, 1, 1, extra, dilates=False)
        m.op("TRANSPOSE_CONV", operands[: 3 + extra], "float32", "TransposeConv", **options)


@case("CONV_3D CONV_3D_TRANSPOSE")
def volumes(m):
    x = m.x(m.eighths(1, 4, 7, 6, 2))
    for settings in WINDOWS:
        options = window(*settings) | {"stride_d": 2, "dilation_d_factor": 1}
        m.op("CONV_3D", [x, m.eighths(2, 3, 2, 2, 3), m.eighths(3)], options="Conv3D", **options)
        padding, down, across, dilation_down, dilation_across, _ = settings
        sizes = (
            [8, 7 * down, 6 * across]
            if padding == SAME
            else [8, 6 * down + 2 * dilation_down + 1, 5 * across + dilation_across + 1]
        )
        m.op(
            "CONV_3D_TRANSPOSE",
            [[1, *sizes, 3], m.eighths(2, 3, 2, 3, 2), x, m.eighths(3)],
            "float32",
            "Conv3D",
            **options,
        )


@each("MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D", relative=1e-6)
def pool(m, name):
    x = m.x(m.eighths(2, 7, 6, 3))
    for settings, (height, width) in itertools.product(WINDOWS, [(1, 1), (2, 3), (7, 6)]):
        m.op(name, [x], options="Pool2D", filter_height=height, filter_width=width, **window(*settings, dilates=False))
    options = window(*WINDOWS[0], dilates=False)
    m.op(name, [x], options="Pool2D", filter_height=20, filter_width=9, **options)
    for value in 1e-15, -1e15, np.inf:
        m.op(
            name,
            [m.x(np.full((1, 3, 3, 1), value, real))],
            options="Pool2D",
            filter_height=2,
            filter_width=2,
            **options,
        )


@case("FULLY_CONNECTED BATCH_MATMUL")
def products(m):
    x = m.x(m.eighths(2, 3, 4))
    for depth, keep, activation in (4, 0, 0), (4, 1, 1), (12, 0, 2), (2, 0, 3):
        for bias in m.eighths(5), None:
            options = {"keep_num_dims": keep, "fused_activation_function": activation}
            m.op("FULLY_CONNECTED", [x, m.eighths(5, depth), bias], options="FullyConnected", **options)
    m.op("FULLY_CONNECTED", [m.x(m.eighths(4)), m.x(m.eighths(5, 4)), None], options="FullyConnected")
    m.op("FULLY_CONNECTED", [m.x(m.eighths(0, 4)), m.eighths(5, 4), None], options="FullyConnected")
    for left, right in itertools.product([0, 1], repeat=2):
        for first, second in ((), ()), ((2, 1), (3,)), ((2,), ()):
            operands = [
                m.x(m.eighths(*first, *(3, 4)[:: 1 - 2 * left])),
                m.x(m.eighths(*second, *(4, 5)[:: 1 - 2 * right])),
            ]
            m.op("BATCH_MATMUL", operands, options="BatchMatMul", adj_x=left, adj_y=right)
    m.op(
        "BATCH_MATMUL",
        [m.x(real([[np.inf, 1], [np.nan, 0], [1e-20, 0]])), real([[0, 1e-10], [1, 1]])],
        options="BatchMatMul",
    )


@case("BATCH_MATMUL")
def raw_sums(m):
    """Into int32, the stored integers are summed whatever they stand for. The sums are too long for a float."""
    for fields in None, quantised([0.5], [3]):
        a = m.x(np.int8(127) - m.any("uint8", 2, 3, 2000).astype(np.int8) % 3, fields)
        weights = np.int8(127) - m.any("uint8", 2000, 4).astype(np.int8) % 3
        m.op("BATCH_MATMUL", [a, m.graph.constant(weights, fields)], "int32", "BatchMatMul")
        m.op("BATCH_MATMUL", [a, m.x(weights.T, fields)], "int32", "BatchMatMul", adj_y=1, fields=fields)


def lstm_operands(m, weights, variant, features=3, cells=4):
    """The seventeen weights of one direction, and the size of its output."""
    outputs = 3 if "projected" in variant else cells
    gates = ["coupled" not in variant, True, True, True]
    return [
        *(weights(cells, features) if gate else None for gate in gates),
        *(weights(cells, outputs) if gate else None for gate in gates),
        *(weights(cells) if gate and "peepholes" in variant else None for gate in gates[:3]),
        *(m.noise(cells) if gate else None for gate in gates),
        *([weights(outputs, cells), m.noise(outputs)] if "projected" in variant else [None, None]),
    ], outputs


def recurrent_layer(m, name, weights, variant="", activation=TANH, clip=0):
    """Two sequences of three frames, or two frames."""
    by_time = "time-major" in variant
    shape = (2, 3) if "SEQUENCE" not in name else (3, 2, 3) if by_time else (2, 3, 3)
    x = m.x(m.noise(*shape), fixed=range(3))
    options = {"fused_activation_function": activation} | ({"time_major": by_time} if "SEQUENCE" in name else {})
    both = name.startswith("BI")
    if both:
        options["merge_outputs"] = "merged" in variant
    to = ["float32"] * (2 if both and "merged" not in variant else 1)
    if name == "SVDF":
        operands = [x, weights(6, 3), weights(6, 4), m.noise(3), m.graph.variable(2, 24)]
        m.op(name, operands, to, "SVDF", rank=2, **options)
    elif name.endswith("RNN"):
        directions = [[weights(4, 3), weights(4, 4), m.noise(4), m.graph.variable(2, 4)] for _ in range(1 + both)]
        table = "BidirectionalSequenceRNN" if both else "SequenceRNN" if "SEQUENCE" in name else "RNN"
        m.op(name, [x, *itertools.chain(*directions), *[None] * (3 * both)], to, table, **options)
    else:
        operands, states = [x], []
        for _ in range(1 + both):
            direction, outputs = lstm_operands(m, weights, variant)
            operands += direction
            states += [m.graph.variable(2, outputs), m.graph.variable(2, 4)]
        norms = [
            m.noise(4) if "normalised" in variant and (gate or "coupled" not in variant) else None for gate in range(4)
        ]
        table = name.title().replace("_", "").replace("Lstm", "LSTM")
        m.op(
            name,
            operands + states + ([None] * 9 if both else norms),
            to,
            table,
            cell_clip=clip,
            proj_clip=clip,
            **options,
        )


RECURRENT = "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN SVDF "
RECURRENT += "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM"


@each(RECURRENT, relative=1e-5, absolute=4e-6)
def recurrent(m, name):
    variants = [
        "",
        "time-major merged coupled",
        "peepholes projected",
        "time-major normalised coupled peepholes",
        "normalised",
    ]
    for activation, variant in enumerate(variants):
        # With no activation, LiteRT's LSTM reads stale memory in place of its cell state.
        activation = activation or (TANH if name.endswith("LSTM") else 0)
        recurrent_layer(m, name, lambda *shape: m.noise(*shape) / 2, variant, activation, clip=activation % 2 * 0.4)


def hybrid_weights(m, dtype, zero=0):
    """Bytes under float activations. Early converters typed them uint8, though they are signed."""
    return lambda *shape: m.graph.constant(m.any("int8", *shape).clip(-127).view(dtype), quantised([1 / 256], [zero]))


# LiteRT also rounds the activations of a hybrid layer to 8 bits, which moves a result by about a hundredth.
@each(RECURRENT, absolute=0.03)
def hybrid_recurrent(m, name):
    for dtype, zero, variant in ("int8", 9, ""), ("uint8", 128, ""), ("uint8", 0, "peepholes projected"):
        recurrent_layer(m, name, hybrid_weights(m, dtype, zero), variant)


@case("FULLY_CONNECTED CONV_2D", absolute=0.03)
def hybrid_layers(m):
    x = m.x(m.noise(1, 3, 3, 4))
    for dtype, zero in ("int8", 0), ("uint8", 0), ("uint8", 128), ("int8", 40):
        weights = hybrid_weights(m, dtype, zero)
        m.op("FULLY_CONNECTED", [x, hybrid_weights(m, dtype)(5, 4), m.noise(5)], options="FullyConnected")
        m.op("CONV_2D", [x, weights(5, 2, 2, 4), m.noise(5)], options="Conv2D", **window(*WINDOWS[0]))


@case("DEPTHWISE_CONV_2D TRANSPOSE_CONV BATCH_MATMUL", absolute=0.03)
def later_hybrid_layers(m):
    x = m.x(m.noise(1, 3, 3, 4))
    for zero in 0, 40:

        def by_channel(*shape, axis, zero=zero):
            scales = quantised(m.random.uniform(1 / 512, 1 / 256, 4), [zero] * 4, axis)
            return m.graph.constant(m.any("int8", *shape).clip(-127), scales)

        options = window(*WINDOWS[0], dilates=False)
        m.op(
            "DEPTHWISE_CONV_2D",
            [x, by_channel(1, 2, 2, 4, axis=3), m.noise(4)],
            options="DepthwiseConv2D",
            depth_multiplier=1,
            **options,
        )
        m.op("TRANSPOSE_CONV", [[1, 3, 3, 4], by_channel(4, 2, 2, 4, axis=0), x], "float32", "TransposeConv", **options)
        m.op("BATCH_MATMUL", [x, hybrid_weights(m, "int8")(4, 5)], options="BatchMatMul")


@case("EMBEDDING_LOOKUP", relative=2e-7)
def hybrid_tables(m):
    for dtype, scales in itertools.product(["int8", "uint8"], [[0.1], [0.1, 3, 1e-9]]):
        table = m.graph.constant(m.any(dtype, 3, 8), quantised(scales, [0] * len(scales)))
        m.op("EMBEDDING_LOOKUP", [m.x(int32([2, 0, 2, 1])), table], "float32")


@case("DENSIFY")
def sparse(m):
    rows = {0: byte(0), 1: int32(3)}
    columns = {0: byte(1), 2: byte(1), 3: {0: int32([0, 2, 2, 3])}, 4: byte(1), 5: {0: int32([0, 3, 1])}}
    for dtype in "float32", "float16", "int8":
        stored = m.graph.constant(m.any(dtype, 3), {0: int32([3, 4]), 6: {0: int32([0, 1]), 2: [rows, columns]}})
        m.op("RESHAPE", [m.op("DENSIFY", [stored], inner=True), [-1]])
    m.op("ABS", [m.x(m.noise(1))])


def body(m, build, *types):
    """A subgraph of vectors, whose outputs are the results that `build` does not call inner."""
    outer, m.graph = m.graph, m.model.subgraph()
    build(
        *(m.graph.input(f"argument{m.graph.index}.{i}", (1,), dtype, {7: int32([-1])}) for i, dtype in enumerate(types))
    )
    inner, m.graph = m.graph, outer
    for index in inner.outputs:
        inner.tensors[index] |= {0: int32([1]), 7: int32([-1])}
    return inner.index


@case("IF WHILE")
def control_flow(m):
    x = m.x(m.any("float32", 3))
    negated = body(m, lambda a: m.op("NEG", [a]), "float32")
    doubled = body(m, lambda a: m.op("CONCATENATION", [a, a], options="Concatenation"), "float32")
    for truth in True, False:
        m.op(
            "IF", [m.given([truth], bool), x], "float32", "If", then_subgraph_index=negated, else_subgraph_index=doubled
        )

    def step(count, values):
        m.op("SUB", [count, [1]], options="Sub")
        m.op("CONCATENATION", [values, real([7])], options="Concatenation")

    goes_on = body(m, lambda count, _: m.op("GREATER", [count, [0]], "bool"), "int32", "float32")
    for count in 0, 3:
        indices = {"cond_subgraph_index": goes_on, "body_subgraph_index": body(m, step, "int32", "float32")}
        m.op("WHILE", [m.given([count]), x], "int32 float32", "While", **indices)


@case("STABLEHLO_COMPOSITE")
def composite(m):
    decomposition = body(m, lambda a: m.op("NEG", [a]), "float32")
    m.op("STABLEHLO_COMPOSITE", [m.x(m.any("float32", 5))])
    m.graph.operators[-1] |= {11: byte(21), 12: {0: "test.negate", 1: decomposition, 2: byte([])}}


@case("CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE")
def variables(m):
    def handle(container, name):
        return m.op("VAR_HANDLE", [], [RESOURCE], "VarHandle", inner=True, container=container, shared_name=name)

    # Joined, the two names would be the same.
    names = [("a", "bc"), ("ab", "c")]

    def initialise():
        for name in names:
            m.op("ASSIGN_VARIABLE", [handle(*name), m.any("float32", 4)], [])

    m.op("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=body(m, initialise))
    for name in names:
        variable = handle(*name)
        m.op("READ_VARIABLE", [variable], "float32")
        m.op("ASSIGN_VARIABLE", [variable, m.x(m.any("float32", 4), fixed=[0])], [])
        m.op("READ_VARIABLE", [variable], "float32")


@case("QUANTIZE")
def widening_to_32_bits(m):
    levels = np.append(m.any("int16", 60), np.int16([-32768, -1, 0, 1, 32767]))
    for scale, zero_point in (2**-12, 0), (1e-7, -5), (0.3, 1000):
        m.op("QUANTIZE", [m.x(levels, quantised([2**-9], [0]))], "int32", fields=quantised([scale], [zero_point]))


@case("DEQUANTIZE")
def packed_constants(m):
    """The last byte is not full, and the rows do not end where bytes do."""
    for kind, count in (INT2, 4), (UINT4, 8):
        fields = {0: int32([3, 5]), 1: byte(kind)} | quantised([0.5], [0])
        m.op("DEQUANTIZE", [m.graph.constant(m.any("uint8", count), fields)], "float32")


def flexible(**options):
    from flatbuffers import flexbuffers

    return bytes(flexbuffers.Dumps(options))


@case("AudioSpectrogram Mfcc", relative=1e-4, absolute=1e-4)
def speech(m):
    for length, size, stride, squared in (130, 50, 20, True), (64, 64, 1, False), (40, 3, 9, True):
        sound = m.x(m.noise(length, 2) * real([1, 0]))
        m.op("AudioSpectrogram", [sound], options=flexible(window_size=size, stride=stride, magnitude_squared=squared))
    power = m.x(m.noise(1, 3, 65) ** 2 * real([0, 1e-12, 1e6])[:, None], fixed=[2])
    for low, high, bands, count in (20, 4000, 40, 13), (0, 3000, 4, 4):
        limits = {"lower_frequency_limit": low, "upper_frequency_limit": high}
        m.op(
            "Mfcc",
            [power, [16000]],
            options=flexible(filterbank_channel_count=bands, dct_coefficient_count=count, **limits),
        )


@case("TFLite_Detection_PostProcess", relative=1e-6)
def detections(m):
    """Every place is filled, as LiteRT leaves others unwritten. An overlap and a score equal their thresholds."""
    anchors = real([[1, 1, 2, 2], [1, 0.5, 2, 1], [1, 1, 2, 1.5], [7, 7, 1, 1], [9, 9, 1, 1]])
    scores = real([[[0, 0.9, 0], [0, 0.8, 0], [0, 0.7, 0], [0, 0.1, 0.25], [0, 0.1, 0.1]]])
    for regular in False, True:
        options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": regular}
        options |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.5}
        options |= {f"{axis}_scale": 10.0 for axis in "yxhw"}
        operands = [m.x(np.zeros((1, 5, 4), real), fixed=[0, 2]), m.x(scores, fixed=[0, 2]), anchors]
        m.op("TFLite_Detection_PostProcess", operands, ["float32"] * 4, flexible(**options))
