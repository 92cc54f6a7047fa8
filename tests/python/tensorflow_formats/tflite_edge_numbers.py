"""Edge cases of TFLite's operators on single elements, and of its reductions."""

import numpy as np
from edge_model import case, each
from flat_model import quantised, real

SIZES = [0, 1e-30, 1e-10, 1e-7, 1e-4, 0.01, 0.1, 0.49999997, 0.5, 1, 1.5, 2.5, 3, 6, 7, 17, 50, 87, 89, 104, 255.5, 1e4]
SIZES += [8388609, 2.0**31, 2.0**32, 2.0**63, 1e20, 3e38, np.inf]
REALS = real([*SIZES, *np.negative(real(SIZES)), np.nan])
FINITE = REALS[np.isfinite(REALS)]
#: Whether LiteRT's maxima and minima keep NaN depends on the order and the shapes of their operands.
ORDERED = REALS[:-1]


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return REALS.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, 2, 3, 7, 100, 255, 256, 40000, 2**24 + 1, 2**31, 2**53 + 1]
    return np.array(
        [v for v in [*values, *(-v for v in values[1:]), low, low + 1, high - 1, high] if low <= v <= high], dtype
    )


def pairs(m, name, left, right, to=None, **options):
    """Every pair of values: broadcast, in full, and against a constant."""
    a, b = np.broadcast_arrays(left[:, None], right)
    m.op(name, [m.x(left[:, None]), m.x(right)], to, **options)
    m.op(name, [m.x(a), m.x(b)], to, **options)
    m.op(name, [m.x(left[:, None]), right], to, **options)
    m.op(name, [m.x(a[:0]), m.x(b[:0])], to, **options)


@each("ABS NEG CEIL FLOOR ROUND SIGN SQUARE RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ZEROS_LIKE")
def exact_function(m, name):
    m.op(name, [m.x(REALS)])
    m.op(name, [m.x(real(-2.5))])
    m.op(name, [m.x(m.noise(2, 0, 3))])
    for dtype in {
        "ABS": ["int32"],
        "NEG": ["int8", "int16", "int32", "int64"],
        "SIGN": ["int32", "float64"],
        "ZEROS_LIKE": ["int64"],
    }.get(name, []):
        m.op(name, [m.x(edges(dtype))])


@each("EXP LOG SQRT RSQRT SIN COS TANH LOGISTIC ELU HARD_SWISH", relative=4e-6)
def function(m, name):
    m.op(name, [m.x(REALS)])
    m.op(name, [m.x(m.noise(200) * 2)])


@case("GELU", relative=2e-5, absolute=5e-7)
def gelu(m):
    for approximate in 0, 1:
        m.op("GELU", [m.x(np.append(REALS, m.noise(100)))], options="Gelu", approximate=approximate)


@case("LEAKY_RELU PRELU", signed_zeros=False)
def leaks(m):
    for alpha in 0, 0.2, 1, 3, -2:
        m.op("LEAKY_RELU", [m.x(REALS)], options="LeakyRelu", alpha=alpha)
    m.op("PRELU", [m.x(np.tile(REALS[:, None], (1, 1, 1, 4))), real([0, 0.25, -3, 1e10])])
    m.op("PRELU", [m.x(m.noise(2, 3, 4, 5)), m.x(m.noise(3, 1, 5))])


@each("ADD SUB MUL DIV", relative=2e-7)
def arithmetic(m, name):
    table = name.title()
    for activation in range(6):
        pairs(
            m,
            name,
            REALS if activation < 4 else m.noise(9),
            REALS if activation < 4 else m.noise(7),
            options=table,
            fused_activation_function=activation,
        )
    for constant in 0, 1, -1, 3, 1e-30, 3e38, np.inf:
        m.op(name, [m.x(REALS), real(constant)], options=table)
        m.op(name, [real(constant), m.x(REALS)], options=table)
    for dtype in ["int32"] if name == "DIV" else ["int32", "int64"]:
        values = edges(dtype)
        divisors = values[(values != 0) & (values != -1)]
        for activation in range(4):
            pairs(m, name, values, divisors, options=table, fused_activation_function=activation)


@each("FLOOR_DIV FLOOR_MOD", relative=2e-7)
def floored(m, name):
    pairs(m, name, REALS, REALS[REALS != 0])
    pairs(m, name, np.arange(-30, 30, dtype=real) / 10, real([0.1, -0.1, 0.2, 0.3, 1 / 3, 0.7]))
    for dtype in ["int8", "int16", "int32"] + ["int64"] * (name == "FLOOR_MOD"):
        values = edges(dtype)
        pairs(m, name, values, values[(values != 0) & (values != -1)])


@each("MAXIMUM MINIMUM", signed_zeros=False)
def extreme(m, name):
    for dtype in "float32", "uint8", "int8", "int16", "int32", "int64":
        values = ORDERED if dtype == "float32" else edges(dtype)
        pairs(m, name, values, values)


@each("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def comparison(m, name):
    for dtype in ["float32", "int32", "int64"] + ["bool", "int16"] * (name == "EQUAL"):
        pairs(m, name, edges(dtype), edges(dtype), "bool")
    for dtype in "int8", "uint8":
        levels = edges(dtype)
        for scale, zero in (0.25, 3), (0.125, 7):
            operands = [m.x(levels[:, None], quantised([0.25], [3])), m.x(levels, quantised([scale], [zero]))]
            m.op(name, operands, "bool")
    for dtype, zero in ("int8", 3), ("uint8", 3), ("int16", 0):
        levels = np.arange(60).astype(dtype)
        if dtype != "int16" or name in ("EQUAL", "NOT_EQUAL", "LESS", "GREATER_EQUAL"):
            m.op(
                name, [m.x(levels[:, None], quantised([0.003], [zero])), m.x(levels, quantised([0.0021], [0]))], "bool"
            )


@case("POW", relative=1e-5)
def power(m):
    pairs(m, "POW", REALS, REALS)
    for exponent in 0, 0.5, 1, 2, 3, -1, -0.5, -2:
        m.op("POW", [m.x(REALS), real(exponent)])
    pairs(m, "POW", np.arange(-6, 7, dtype=np.int32), np.arange(12, dtype=np.int32))


def angles(m, values):
    m.op("ATAN2", [m.x(operand) for operand in np.broadcast_arrays(values[:, None], values)])


@case("ATAN2", relative=2e-6)
def angle(m):
    angles(m, REALS)


@case("ATAN2", relative=1e-14)
def angle_in_64_bits(m):
    angles(m, edges("float64"))


@case("SQUARED_DIFFERENCE ADD_N", relative=2e-7)
def squares_and_sums(m):
    pairs(m, "SQUARED_DIFFERENCE", REALS, REALS)
    pairs(m, "SQUARED_DIFFERENCE", np.int32([-20000, -1, 0, 3]), np.int32([-7, 0, 20000]))
    m.op("ADD_N", [m.x(REALS), m.x(REALS[::-1]), m.x(np.roll(REALS, 3))])
    m.op("ADD_N", [m.x(m.any("int32", 9) // 4) for _ in range(3)])


@case("LOGICAL_AND LOGICAL_OR LOGICAL_NOT BITWISE_XOR")
def bits(m):
    for name in "LOGICAL_AND", "LOGICAL_OR":
        pairs(m, name, edges("bool"), edges("bool"))
    m.op("LOGICAL_NOT", [m.x(edges("bool"))])
    for dtype in "int8", "uint8", "int16", "uint16", "int32", "uint32":
        pairs(m, "BITWISE_XOR", edges(dtype), edges(dtype))


@case("RIGHT_SHIFT")
def shift(m):
    for dtype in "int8", "uint8", "int16", "uint16", "int32", "uint32":
        pairs(m, "RIGHT_SHIFT", edges(dtype), np.array([0, 1, 7, 8, 15, 16, 31, 32, 33, 100, -1, -9]).astype(dtype))


@case("CAST")
def casts(m):
    types = ["float32", "float16", "float64", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
    for source in types:
        x = m.x(edges(source))
        for target in types:
            m.op("CAST", [x], target)
    # It takes the stored integers, whatever they stand for.
    m.op("CAST", [m.x(edges("int8"), quantised([0.5], [3]))], "float32")
    m.op("CAST", [m.x(REALS)], "int8", fields=quantised([0.5], [3]))


@case("QUANTIZE DEQUANTIZE")
def conversions(m):
    for dtype, zero in ("int8", -7), ("uint8", 200), ("int16", 0):
        m.op(
            "QUANTIZE",
            [m.x(np.append(FINITE[abs(FINITE) < 1e8], m.eighths(50)))],
            dtype,
            fields=quantised([0.25], [zero]),
        )
        m.op("DEQUANTIZE", [m.x(edges(dtype), quantised([0.1], [zero]))], "float32")
    m.op("DEQUANTIZE", [m.x(edges("float16"))], "float32")
    for axis in 0, 1:
        scales = quantised([0.5, 1e-3, 7], [0, 5, -3], axis)
        m.op("DEQUANTIZE", [m.x(m.any("int8", 3, 3), scales, fixed=[axis])], "float32")


@case("PRELU")
def leak_of_16_bits(m):
    x = m.x(m.any("int16", 1, 5, 9, 3) // 8 * 8, quantised([2.0**-12], [0]))
    m.op(
        "PRELU",
        [x, m.graph.constant(np.int8([32, -64, 0]), quantised([2.0**-7], [0]))],
        fields=quantised([2.0**-11], [0]),
    )


@case("FAKE_QUANT", relative=1e-6)
def fake_quantisation(m):
    x = m.x(np.concatenate([REALS[:-1], np.arange(-40, 40, dtype=real) / 16, m.noise(100)]))
    for low, high, width in (
        (-1, 2, 4),
        (-16, 15.875, 8),
        (0, 6, 8),
        (0.5, 3, 3),
        (-3, -1, 16),
        (-0.875, 1, 4),
        (-1, 1, 8),
    ):
        m.op("FAKE_QUANT", [x], options="FakeQuant", min=low, max=high, num_bits=width)


@case("BUCKETIZE")
def buckets(m):
    for dtype in "float32", "float64", "int32", "int64":
        values = edges(dtype)
        if dtype == "float64":
            values = np.append(values, [1 - 1e-12, 0.1])
        if dtype == "int32":
            values = np.append(values, np.int32([2**25 - 1, 2**25]))
        for bounds in [-3e38, -1, 0, 0.1, 1, 1, 2.5, 2.0**25, 2.0**31], [0]:
            m.op("BUCKETIZE", [m.x(values)], "int32", "Bucketize", boundaries=real(bounds))


@case("RANGE", relative=1e-6)
def ranges(m):
    reals = [(0, 1, 0.1), (0, 0.3, 0.1), (1, 1.3, 0.1), (0, 2.1, 0.3), (0, 0.6, 0.2), (5, 0.5, -0.7), (2, 2, 1)]
    integers = [(0, 7, 3), (7, -8, -5), (4, 4, 1), (2**31 - 9, 2**31 - 5, 2)]
    for dtype, bounds in ("float32", reals), ("int32", integers), ("int64", [(2**53, 2**53 + 5, 1)]):
        for triple in bounds:
            m.op("RANGE", [np.array(value, dtype) for value in triple])
            m.op("RANGE", [m.given(value, dtype) for value in triple])


def reduce(m, name, x, axes, keep=0):
    m.op(name, [x, axes], options="Reducer", keep_dims=keep)


@each("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", relative=1e-6)
def reduction(m, name):
    on_truths = name in ("REDUCE_ANY", "REDUCE_ALL")
    for dtype in ["bool"] if on_truths else ["float32", "int32", "int64"]:
        values = m.any(dtype, 2, 3, 4) if on_truths else (m.eighths(2, 3, 4) * 2).astype(dtype)
        x = m.x(values)
        for axes in [0], [-1], [0, 2], [1, 1, -2], [], np.int32(1):
            for keep in 0, 1:
                reduce(m, name, x, axes, keep)
        reduce(m, name, x, m.given([-1, 0]))
        reduce(m, name, m.x(values[0, 0, 0]), [])
    if not on_truths:
        values = ORDERED if name in ("REDUCE_MAX", "REDUCE_MIN") else REALS
        reduce(m, name, m.x(np.stack(np.broadcast_arrays(values[:, None], values[abs(values) != 3e38]), -1)), [2])
    if name in ("REDUCE_MAX", "REDUCE_MIN", "MEAN"):
        reduce(m, name, m.x(m.any("int32", 5, 7)), [1])
        reduce(m, name, m.x(m.any("int64", 5, 7) // 2**14), [1])


@each("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL")
def reduction_of_nothing(m, name):
    for dtype in ["bool"] if name in ("REDUCE_ANY", "REDUCE_ALL") else ["float32", "int32"]:
        for axes in [0], [1]:
            reduce(m, name, m.x(np.zeros((3, 0), dtype)), axes)


@each("ARG_MAX ARG_MIN")
def position_of_extreme(m, name):
    table = name.title().replace("_", "")
    for dtype in "float32", "int8", "uint8", "int32", "bool":
        x = m.x(m.random.choice(edges(dtype)[:-1] if dtype == "float32" else edges(dtype), (4, 5, 40)))
        for axis, to, number in (0, "int32", 2), (-1, "int64", 4), (1, "int32", 2):
            m.op(name, [x, [axis]], to, table, output_type=number)
    m.op(
        name,
        [m.x(real([[0, -0.0], [-0.0, 0], [np.inf] * 2, [-np.inf] * 2])), np.int64(1)],
        "int32",
        table,
        output_type=2,
    )
    m.op(name, [m.x(real([[1, np.nan, 2, 0], [np.nan, 1, 2, 0], [np.nan] * 4])), [1]], "int32", table, output_type=2)


@case("TOPK_V2")
def top_k(m):
    for dtype in "float32", "int8", "uint8", "int16", "int32", "int64":
        x = m.x(m.random.choice(edges(dtype)[:-1], (3, 40)))
        for k in np.int32(0), np.int32(1), np.int32(40), m.given(7):
            m.op("TOPK_V2", [x, k], f"{dtype} int32")
    m.op("TOPK_V2", [m.x(m.eighths(2, 3, 9)), np.int16(4)], "float32 int16")


@case("CUMSUM")
def running_sums(m):
    for values in (
        m.eighths(2, 3, 4),
        m.any("int32", 2, 3, 4) // 8,
        m.any("int64", 2, 3, 4) // 8,
        real([[[1, np.inf, 2], [1, np.nan, 2]]]),
    ):
        for axis, exclusive, reverse in (0, 0, 0), (-1, 1, 0), (1, 0, 1), (2, 1, 1):
            m.op("CUMSUM", [m.x(values), np.int32(axis)], options="Cumsum", exclusive=exclusive, reverse=reverse)


@case("SOFTMAX", relative=2e-5)
def softmax(m):
    rows = real(
        [[0, -20, -80], [1e30, 1e30, 0], [-1e30] * 3, [0, -np.inf, 1], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1]]
    )
    for beta in 1, 0.3, 2:
        for values in rows, m.noise(2, 3, 50) * 3, m.noise(4, 1):
            m.op("SOFTMAX", [m.x(values)], options="Softmax", beta=beta)
    m.op("SOFTMAX", [m.x(m.noise(3, 4))], options="Softmax", beta=0)


@case("LOG_SOFTMAX", relative=1e-6, absolute=3e-7)
def log_softmax(m):
    for values in real([[0, -20, -200], [1e30, 1e30, 0], [0, -np.inf, 1], [np.nan, 0, 1]]), m.noise(2, 3, 50) * 5:
        m.op("LOG_SOFTMAX", [m.x(values)])


@case("L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION", relative=4e-6)
def normalisations(m):
    rows = m.noise(1, 1, 7, 6) * real([0, 1e-20, 1e-7, 1e-6, 1e-3, 1, 1e15])[:, None]
    m.op("L2_NORMALIZATION", [m.x(rows)], options="L2Norm")
    for radius, bias, alpha, beta in (0, 1, 1, 0.5), (2, 0.5, 0.1, 0.75), (9, 2, 1e-4, 1), (1, 1e-6, 2, 0):
        options = {"radius": radius, "bias": bias, "alpha": alpha, "beta": beta}
        m.op("LOCAL_RESPONSE_NORMALIZATION", [m.x(rows)], options="LocalResponseNormalization", **options)


@case("RFFT2D REAL IMAG COMPLEX_ABS", relative=1e-5, absolute=1e-5)
def spectra(m):
    for lengths in [4, 8], [1, 16], [2, 2], [8, 4]:
        spectrum = m.op("RFFT2D", [m.x(m.noise(2, 3, 7)), lengths], "complex64", inner=True)
        for name in "REAL", "IMAG", "COMPLEX_ABS":
            m.op(name, [spectrum], "float32")


@case("COMPLEX_ABS", relative=1e-5)
def magnitudes(m):
    values = real([[[3, 4, 1, 0]]]) * real([1e-25, 1e25])[:, None, None]
    m.op("COMPLEX_ABS", [m.op("RFFT2D", [m.x(values), [1, 4]], "complex64", inner=True)], "float32")


@each("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM")
def stablehlo(m, name):
    for dtype in "float32", "int8", "int16", "int32", "int64":
        values = ORDERED if dtype == "float32" else edges(dtype)
        a, b = np.broadcast_arrays(values[:, None], values)
        m.op(name, [m.x(a), m.x(b)])
