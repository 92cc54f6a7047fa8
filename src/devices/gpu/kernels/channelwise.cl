// Depthwise convolution if WEIGHTED, and else pooling. A work-item takes one vector of channels of one pixel.
// The weights lie as [tap][channel].

KERNEL(GROUP, 1) channelwise(global const real* x, global const real* weights, EPILOGUE_BUFFERS, Channelwise p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  int origin[kSpatialAxes];
  UNROLL for (int axis = 0; axis < kSpatialAxes; ++axis) {
    origin[axis] = point.at[kX + axis] * p.window.stride[axis] + p.window.start[axis];
  }
  x += p.x.offset + point.at[kChannel] * p.x.strides[kChannel] + point.at[kImage] * p.x.strides[kImage];
  weights += p.weights_offset + point.at[kChannel];

  floatv result = !WEIGHTED && p.pooling == kMaxPool ? -INFINITY : 0.0f;
  int inside = 0;
  for (int tap_z = 0; tap_z < p.window.taps[2]; ++tap_z) {
    const int at_z = origin[2] + tap_z * p.window.dilation[2];
    if ((uint)at_z >= p.window.input[2]) continue;
    for (int tap_y = 0; tap_y < p.window.taps[1]; ++tap_y) {
      const int at_y = origin[1] + tap_y * p.window.dilation[1];
      if ((uint)at_y >= p.window.input[1]) continue;
      global const real* line = x + (at_z * p.x.strides[kZ] + at_y * p.x.strides[kY]);
      const int first_tap = (tap_z * p.window.taps[1] + tap_y) * p.window.taps[0];
      NO_UNROLL for (int tap_x = 0; tap_x < p.window.taps[0]; ++tap_x) {
        const int at_x = origin[0] + tap_x * p.window.dilation[0];
        if ((uint)at_x >= p.window.input[0]) continue;
        const floatv input = load_lanes(line + at_x * p.x.strides[kX], p.x.strides[kChannel], point.count);
#if WEIGHTED
        result += input * load_lanes(weights + (first_tap + tap_x) * p.space.sizes[kChannel], 1, point.count);
#else
        result = p.pooling == kMaxPool ? larger(result, input) : result + input;
        ++inside;
#endif
      }
    }
  }

  if (!WEIGHTED && p.pooling != kMaxPool && inside > 0) {
    float count = inside;
    if (p.pooling == kAveragePoolWithPadding) {
      count = 1;
      UNROLL for (int axis = 0; axis < kSpatialAxes; ++axis) {
        count *= min(p.window.taps[axis], (p.padded_end[axis] - origin[axis] - 1) / p.window.dilation[axis] + 1);
      }
    }
    result /= count;
  }
  FINISH(result, point);
}
