"""Edge cases of TFLite's operators that move and pick elements."""

import numpy as np
from edge_model import case, each
from flat_model import int32, quantised, real

MOVED = ["float32", "int8", "uint8", "int16", "int32", "int64"]


@case("RESHAPE SQUEEZE EXPAND_DIMS SHAPE RANK")
def shapes(m):
    for dtype in "float32", "int16", "bool":
        x = m.x(m.any(dtype, 2, 1, 3, 1))
        for sizes in [-1], [3, -1, 1], m.given([-1, 2]):
            m.op("RESHAPE", [x, sizes])
        m.op("RESHAPE", [x], options="Reshape", new_shape=int32([6, 1]))
        for axes in [1], [-1, 1], [1, 1]:
            m.op("SQUEEZE", [x], options="Squeeze", squeeze_dims=int32(axes))
        for axis in 0, 4, -1, -5:
            m.op("EXPAND_DIMS", [x, np.int32(axis)])
    one, nothing = m.x(m.noise(1, 1)), m.x(m.noise(2, 0, 3))
    m.op("RESHAPE", [one, []])
    m.op("RESHAPE", [one], options="Reshape", new_shape=int32([0]))
    m.op("RESHAPE", [nothing, [0, 5]])
    m.op("RESHAPE", [nothing, [3, -1]])
    m.op("SQUEEZE", [m.x(m.noise(1, 2, 1), fixed=[0, 1, 2])], options="Squeeze")
    for x in one, nothing, m.x(real(1)):
        m.op("RANK", [x], "int32")
        m.op("SHAPE", [x], "int32", "Shape", out_type=2)
        m.op("SHAPE", [x], "int64", "Shape", out_type=4)


@case("TRANSPOSE REVERSE_V2 TILE")
def rearranging(m):
    for dtype in [*MOVED, "bool"]:
        x = m.x(m.any(dtype, 2, 3, 4))
        for order in [2, 0, 1], [0, 1, 2], [-1, 0, -2]:
            m.op("TRANSPOSE", [x, order])
        for axes in [0], [-1], [1, 2]:
            m.op("REVERSE_V2", [x, axes])
        if dtype != "int16":
            for repeats in [1, 2, 3], np.int64([2, 1, 1]), m.given([2, 1, 2]), [1, 0, 1]:
                m.op("TILE", [x, repeats])
    m.op("TRANSPOSE", [m.x(m.noise(2, 0, 3)), [1, 2, 0]])
    m.op("REVERSE_V2", [m.x(m.noise(2, 0, 3)), [1]])


@case("CONCATENATION PACK UNPACK SPLIT SPLIT_V")
def joining_and_parting(m):
    for dtype in "float32", "int8", "int16", "int32":
        a, b = m.x(m.any(dtype, 2, 3, 4)), m.x(m.any(dtype, 2, 3, 4))
        for axis in 0, -1, 1:
            m.op("CONCATENATION", [a, b, a], options="Concatenation", axis=axis)
            m.op("PACK", [a, b], options="Pack", values_count=2, axis=axis)
            count = (2, 3, 4)[axis]
            m.op("UNPACK", [a], [dtype] * count, "Unpack", num=count, axis=axis)
            m.op("SPLIT", [np.int32(axis), a], [dtype] * count, "Split", num_splits=count)
        for sizes in [1, -1, 2], [0, 4, 0], np.int64([2, 2, -1]), m.given([-1, 1, 1]):
            m.op("SPLIT_V", [a, sizes, np.int32(-1)], [dtype] * 3, "SplitV", num_splits=3)
    m.op("CONCATENATION", [m.x(m.noise(2, 0)), m.x(m.noise(2, 3))], options="Concatenation", axis=1)
    m.op("CONCATENATION", [m.x(m.noise(2, 3))], options="Concatenation", axis=1)
    m.op("PACK", [m.x(real(1)), real(2)], options="Pack", values_count=2)


@case("SLICE")
def slices(m):
    for dtype in [*MOVED, "bool"]:
        x = m.x(m.any(dtype, 3, 4, 5))
        for begin, size in ([0, 1, 2], [-1, 2, 3]), ([1, 4, 0], [1, 0, -1]), ([3, 0, 0], [-1, -1, -1]):
            m.op("SLICE", [x, begin, size])
            m.op("SLICE", [x, m.given(begin, "int64"), m.given(size, "int64")])


@case("STRIDED_SLICE")
def strided_slices(m):
    x = m.x(m.noise(4, 5, 6))
    for trial in range(90):
        begin, end = (m.random.integers(-8, 9, 3).astype(int32) for _ in range(2))
        strides = m.random.choice(int32([1, 1, 2, 7, -1, -3]), 3)
        masks = {name: m.random.integers(8) for name in ("begin_mask", "end_mask")}
        if trial % 3 == 1:
            axis = m.random.integers(3)
            begin[axis], strides[axis] = m.random.integers(-4, 4), 1
            masks = {name: mask & ~(1 << axis) for name, mask in masks.items()} | {"shrink_axis_mask": 1 << axis}
        elif trial % 3 == 2:
            masks[m.random.choice(["ellipsis_mask", "new_axis_mask"])] = 1 << m.random.integers(3)
        bounds = [m.given(begin), m.given(end)] if trial % 5 == 0 else [begin, end]
        m.op("STRIDED_SLICE", [x, *bounds, strides], options="StridedSlice", **masks)
    m.op("STRIDED_SLICE", [x, [1], [3], [1]], options="StridedSlice")
    m.op("STRIDED_SLICE", [x, [2**31 - 1], [-(2**31)], [-1]], options="StridedSlice")


@case("STRIDED_SLICE")
def slices_by_offset(m):
    x = m.x(m.noise(6, 5))
    for begin, length, stride in (1, 3, 1), (-2, 2, 1), (-4, 2, 1), (4, -3, -1), (2, 4, 2), (-1, -2, -1):
        m.op("STRIDED_SLICE", [x, [begin, 0], [length, 5], [stride, 1]], options="StridedSlice", offset=1)
    m.op("STRIDED_SLICE", [x, [3, 0], [2, 5], [1, 1]], options="StridedSlice", offset=1, begin_mask=1)


@case("STRIDED_SLICE")
def shrinking_under_masks(m):
    x = m.x(m.noise(6, 5))
    for begin in 2, -1:
        for masks in {"begin_mask": 1}, {"end_mask": 1}:
            m.op("STRIDED_SLICE", [x, [begin, 0], [0, 5], [1, 1]], options="StridedSlice", shrink_axis_mask=1, **masks)


@case("PAD PADV2 MIRROR_PAD")
def padding(m):
    for dtype in MOVED:
        x = m.x(m.any(dtype, 2, 3, 4))
        for margins in [[0, 1], [2, 0], [3, 3]], np.int64([[0, 0]] * 3), m.given([[1, 0], [0, 2], [1, 1]]):
            m.op("PAD", [x, margins])
            m.op("PADV2", [x, margins, m.any(dtype, 1)])
            for mode in 0, 1:
                m.op("MIRROR_PAD", [x, margins], options="MirrorPad", mode=mode)
    m.op("MIRROR_PAD", [m.x(m.noise(2, 3)), [[2, 2], [3, 1]]], options="MirrorPad", mode=1)
    m.op("PADV2", [m.x(m.noise(2, 0)), [[0, 1], [1, 1]], m.x(real(-np.inf))])
    m.op("PAD", [m.x(m.any("int8", 3), quantised([0.5], [9])), [[1, 2]]], fields=quantised([0.5], [9]))


@case("FILL BROADCAST_TO BROADCAST_ARGS")
def filling(m):
    for dtype in "float32", "int8", "int16", "int32", "int64", "bool":
        for sizes in [2, 3], np.int64([4, 2, 3]), m.given([2, 3]):
            m.op("FILL", [sizes, m.x(m.any(dtype))], dtype)
            m.op("BROADCAST_TO", [m.x(m.any(dtype, 2, 1)), sizes])
    for sizes in [], [2, 0]:
        m.op("FILL", [sizes, m.x(real(3))], "float32")
    for first, second in ([2, 1, 3], [4, 1]), ([0, 1], [1, 0]), ([1], [5, 1]):
        m.op("BROADCAST_ARGS", [m.given(first), m.given(second)])
        m.op("BROADCAST_ARGS", [m.given(first, "int64"), np.int64(second)])


@case("GATHER GATHER_ND EMBEDDING_LOOKUP")
def gathering(m):
    for dtype in [*MOVED, "bool"]:
        x = m.x(m.any(dtype, 3, 4, 5))
        for axis, picks in (0, np.int32(2)), (-1, np.int64([[4, 0], [4, 4]])), (1, np.int16([3, 0])), (1, []):
            m.op("GATHER", [x, picks], options="Gather", axis=axis)
        for axis, batch in (1, 1), (2, 1), (-1, -1):
            m.op("GATHER", [x, m.x(int32([[0, 3], [1, 1], [2, 0]]))], options="Gather", axis=axis, batch_dims=batch)
        for picks in [[2], [0]], np.int64([[[2, 3, 4]]]), m.x(np.int16([1, 2]), fixed=[0]), np.zeros((0, 2), int32):
            m.op("GATHER_ND", [x, picks])
    for dtype in "float32", "int8":
        m.op("EMBEDDING_LOOKUP", [m.x(int32([2, 0, 2])), m.any(dtype, 3, 4, 2)], dtype)


@case("SELECT SELECT_V2 WHERE")
def selecting(m):
    for dtype in [*MOVED, "bool"]:
        a, b = m.x(m.any(dtype, 3, 3)), m.x(m.any(dtype, 3, 3))
        for shape in (3, 3), (3,), ():
            for name in "SELECT", "SELECT_V2":
                m.op(name, [m.x(m.any("bool", *shape)), a, b], dtype)
        m.op("SELECT_V2", [m.x(m.any("bool", 2, 1, 1)), a, m.any(dtype, 3)], dtype)
    for values in (
        m.any("bool", 3, 4),
        m.any("float32", 2, 3, 4),
        np.zeros(3, bool),
        np.int64([0, 2**32, -1]),
        np.uint8([0, 9]),
    ):
        m.op("WHERE", [m.x(values)], "int64")


@case("ONE_HOT")
def one_hot(m):
    for dtype in "float32", "int8", "int32", "int64", "bool":
        for axis in -1, 0, 1:
            picks = m.x(np.array([[0, 3, -1], [4, 2, -4]], "int64" if axis else "int32"))
            m.op("ONE_HOT", [picks, np.int32(4), np.array(1, dtype), m.any(dtype)], dtype, "OneHot", axis=axis)
    for depth in np.int32(0), m.given(3):
        m.op("ONE_HOT", [m.x(int32([1, 2])), depth, real(np.inf), real(0)], "float32", "OneHot", axis=-1)


@case("SCATTER_ND SPARSE_TO_DENSE")
def scattering(m):
    for dtype in "float32", "int8", "uint8", "int32", "int64":
        m.op("SCATTER_ND", [m.x(int32([[1], [3], [1]]), fixed=[1]), m.x(m.any(dtype, 3, 2)), [4, 2]], dtype)
        m.op("SCATTER_ND", [[[1, 0], [0, 2]], m.x(m.any(dtype, 2)), m.given([2, 3])], dtype)
        for places, sizes, count in (np.int32(2), [4], ()), ([3, 0], [4], (2,)), ([[0, 1], [2, 2]], [3, 3], ()):
            operands = [m.x(int32(places), fixed=[1]), sizes, m.x(m.any(dtype, *count)), m.any(dtype)]
            m.op("SPARSE_TO_DENSE", operands, dtype, "SparseToDense")
    m.op("SCATTER_ND", [[[1], [1], [0]], m.x(np.array([True, True, False])), [3]], "bool")


@each("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN")
def segments(m, name):
    for values in m.eighths(5, 2, 3), (m.eighths(5, 2, 3) * 8).astype(int32), real([[np.inf, -np.inf]] * 5):
        m.op(name, [m.x(values), m.x(int32([3, 0, -1, 3, 1])), np.int32(5)])
        m.op(name, [m.x(values), m.random.integers(-1, 3, (5, 2)).astype(int32), m.given([3])])


@case("SEGMENT_SUM")
def sorted_segments(m):
    for values in m.eighths(4, 3), m.any("int32", 4) // 4:
        m.op("SEGMENT_SUM", [m.x(values), [0, 0, 1, 2]])
        m.op("SEGMENT_SUM", [m.x(values), m.x(int32([0, 1, 1, 1]))])
    m.op("SEGMENT_SUM", [m.x(m.noise(0, 3)), m.x(int32([]))])


@case("MATRIX_DIAG MATRIX_SET_DIAG REVERSE_SEQUENCE DYNAMIC_UPDATE_SLICE")
def diagonals_and_updates(m):
    for dtype in MOVED:
        m.op("MATRIX_DIAG", [m.x(m.any(dtype, 2, 3))])
        for rows, columns in (3, 3), (2, 4), (4, 2):
            m.op("MATRIX_SET_DIAG", [m.x(m.any(dtype, 2, rows, columns)), m.x(m.any(dtype, 2, min(rows, columns)))])
        x = m.x(m.any(dtype, 3, 4, 3))
        for batch in (0, 2) if dtype != "int8" else ():
            m.op("REVERSE_SEQUENCE", [x, m.x(int32([0, 4, 2]))], options="ReverseSequence", seq_dim=1, batch_dim=batch)
        for start in ([0, 1, 1], m.given([9, -3, 2]), np.int64([1, 2, 0])) if dtype != "uint8" else ():
            m.op("DYNAMIC_UPDATE_SLICE", [x, m.x(m.any(dtype, 2, 2, 1)), start])


@case("DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def blocks(m):
    for dtype in "float32", "int8", "uint8", "int32", "int64":
        x = m.x(m.any(dtype, 4, 6, 6, 36))
        for size in 1, 2, 3:
            m.op("DEPTH_TO_SPACE", [x], options="DepthToSpace", block_size=size)
            m.op("SPACE_TO_DEPTH", [x], options="SpaceToDepth", block_size=size)
        m.op("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [0, 3]]])
        m.op("BATCH_TO_SPACE_ND", [x, [2, 2], [[1, 0], [2, 3]]])
        line = m.x(m.any(dtype, 3, 5, 2))
        m.op("SPACE_TO_BATCH_ND", [line, [3], m.given([[1, 0]])])
        m.op("BATCH_TO_SPACE_ND", [line, [3], m.given([[0, 2]])])


CORNERS_AND_CENTRES = [{}, {"align_corners": 1}, {"half_pixel_centers": 1}]


@case("RESIZE_NEAREST_NEIGHBOR")
def nearest(m):
    """Many of these sizes put a position on the border of two pixels, where the rounding of a float decides."""
    for size in 1, 2, 3, 6, 7, 10, 14, 26:
        x = m.x(np.arange(size * 2, dtype=real).reshape(1, size, 2, 1))
        for target in 1, 3, 5, 9, 21, 22, 23, 41, 47, 82:
            for options in CORNERS_AND_CENTRES:
                m.op("RESIZE_NEAREST_NEIGHBOR", [x, [target, 3]], options="ResizeNearestNeighbor", **options)


@case("RESIZE_NEAREST_NEIGHBOR")
def nearest_of_any_type(m):
    for dtype in "float32", "int8", "uint8", "int16":
        x = m.x(m.any(dtype, 2, 3, 4, 2))
        for options in CORNERS_AND_CENTRES:
            m.op("RESIZE_NEAREST_NEIGHBOR", [x, m.given([5, 3])], options="ResizeNearestNeighbor", **options)


@case("RESIZE_BILINEAR", relative=1e-5)
def bilinear(m):
    for shape in (2, 4, 5, 3), (1, 1, 1, 2):
        x = m.x(abs(m.noise(*shape)) + 1)
        for sizes in [1, 1], [8, 10], [4, 5], [3, 13], m.given([7, 2]):
            for options in CORNERS_AND_CENTRES:
                m.op("RESIZE_BILINEAR", [x, sizes], options="ResizeBilinear", **options)


@each("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", relative=1e-6)
def suppression(m, name):
    """Some corners are swapped, and an overlap and a score equal their thresholds."""
    boxes = real([[0, 0, 2, 2], [0, 0, 2, 1], [2, 2, 0, 0.5], [5, 5, 7, 9], [5, 5, 6, 6], [0, 0, 1, 1], [9, 9, 8, 8]])
    scores = real([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.25])
    for count, overlap, least in (9, 0.5, 0.25), (2, 0.9, 0), (9, 0.25, -np.inf), (9, 1, 0), (4, 0.3, 1), (9, 0, 0):
        operands = [m.x(boxes, fixed=[1]), m.x(scores), np.int32(count), real(overlap), real(least)]
        if name.endswith("V4"):
            m.op(name, operands, "int32 int32")
        else:
            m.op(name, [*operands, real(0)], "int32 float32 int32")
            m.op(name, [*operands, real(0.25)], "int32 float32 int32")
