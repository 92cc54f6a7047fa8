// Depthwise convolution if WEIGHTED, and else pooling. A work-item takes one vector of channels of PIXELS pixels in a
// row, which share their weights and most of their arithmetic on positions. The weights lie as [tap][channel].

/// What an average is divided by: the taps inside the input, or inside the padded input.
HELPER float divisor_at(const Channelwise* p, const Point* point) {
  float count = 1;
  UNROLL for (int axis = 0; axis < kSpatialAxes; ++axis) {
    const int origin = point->at[kX + axis] * p->window.stride[axis] + p->window.start[axis];
    const int dilation = p->window.dilation[axis];
    const bool counts_padding = p->pooling == kAveragePoolWithPadding;
    const int room = (counts_padding ? p->padded_end[axis] : p->window.input[axis]) - origin;
    const int skipped = counts_padding || origin >= 0 ? 0 : (dilation - 1 - origin) / dilation;
    count *= max(min(p->window.taps[axis], (room + dilation - 1) / dilation) - skipped, 1);
  }
  return count;
}

KERNEL(GROUP, 1) channelwise(global const real* x, global const real* weights, EPILOGUE_BUFFERS, Channelwise p) {
  if (get_global_id(0) >= p.space.items) return;
  Point point = locate(&p.space, get_global_id(0));
  point.at[kX] *= PIXELS;
  int origin[kSpatialAxes];
  UNROLL for (int axis = 0; axis < kSpatialAxes; ++axis) {
    origin[axis] = point.at[kX + axis] * p.window.stride[axis] + p.window.start[axis];
  }
  x += p.x.offset + point.at[kChannel] * p.x.strides[kChannel] + point.at[kImage] * p.x.strides[kImage];
  weights += p.weights_offset + point.at[kChannel];

  floatv results[PIXELS];
  UNROLL for (int i = 0; i < PIXELS; ++i) results[i] = !WEIGHTED && p.pooling == kMaxPool ? -INFINITY : 0.0f;
  for (int tap_z = 0; tap_z < p.window.taps[2]; ++tap_z) {
    const int at_z = origin[2] + tap_z * p.window.dilation[2];
    if ((uint)at_z >= p.window.input[2]) continue;
    for (int tap_y = 0; tap_y < p.window.taps[1]; ++tap_y) {
      const int at_y = origin[1] + tap_y * p.window.dilation[1];
      if ((uint)at_y >= p.window.input[1]) continue;
      global const real* line = x + (at_z * p.x.strides[kZ] + at_y * p.x.strides[kY]);
      NO_UNROLL for (int tap_x = 0; tap_x < p.window.taps[0]; ++tap_x) {
#if WEIGHTED
        const int tap = (tap_z * p.window.taps[1] + tap_y) * p.window.taps[0] + tap_x;
        const floatv weight = load_lanes(weights + tap * p.space.sizes[kChannel], 1, point.count);
#endif
        UNROLL for (int i = 0; i < PIXELS; ++i) {
          const int at_x = origin[0] + i * p.window.stride[0] + tap_x * p.window.dilation[0];
          if ((uint)at_x >= p.window.input[0]) continue;
          const floatv input = load_lanes(line + at_x * p.x.strides[kX], 1, point.count);
#if WEIGHTED
          results[i] += input * weight;
#else
          results[i] = p.pooling == kMaxPool ? larger(results[i], input) : results[i] + input;
#endif
        }
      }
    }
  }

  // The results take turns in the first register, so that none is indexed by a variable.
  const int end = min(point.at[kX] + PIXELS, p.width);
  NO_UNROLL for (; point.at[kX] < end; ++point.at[kX]) {
    FINISH(!WEIGHTED && p.pooling != kMaxPool ? divide(results[0], divisor_at(&p, &point)) : results[0], point);
    UNROLL for (int i = 1; i < PIXELS; ++i) results[i - 1] = results[i];
  }
}
