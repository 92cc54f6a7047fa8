// What the three matrix products share. The weights lie as [group][panel][tap][channel][PANEL columns], and the last
// panel is padded. Dimension 0 of the range goes along the columns, 1 along the rows, and 2 along the groups.

#define PRODUCT_BUFFERS global const real *x, global const real *weights, EPILOGUE_BUFFERS

/// An output pixel as x, y, z and image.
HELPER int4 pixel_of(const Product* p, uint row) {
  if (p->output[0] == p->rows) return (int4)(row, 0, 0, 0);
  const uint line = row / p->output[0];
  const uint plane = line / p->output[1];
  const uint image = p->output[2] == 1 ? plane : plane / p->output[2];
  return (int4)(row - line * p->output[0], line - plane * p->output[1], plane - image * p->output[2], image);
}

/// The input position under a pixel's first tap, and then that position's offset in x, which it may lie outside of.
HELPER int4 origin_of(const Product* p, int4 pixel) {
  int4 origin;
  origin.x = pixel.x * p->window.stride[0] + p->window.start[0];
  origin.y = pixel.y * p->window.stride[1] + p->window.start[1];
  origin.z = pixel.z * p->window.stride[2] + p->window.start[2];
  origin.w = p->x.offset + origin.x * p->x.strides[kX] + origin.y * p->x.strides[kY] + origin.z * p->x.strides[kZ] +
             pixel.w * p->x.strides[kImage] + (int)get_global_id(2) * p->x.strides[kGroup];
  return origin;
}

/// What a tap adds to an origin.
HELPER int4 shift_of(const Product* p, int tap_x, int tap_y, int tap_z) {
  int4 shift;
  shift.x = tap_x * p->window.dilation[0];
  shift.y = tap_y * p->window.dilation[1];
  shift.z = tap_z * p->window.dilation[2];
  shift.w = shift.x * p->x.strides[kX] + shift.y * p->x.strides[kY] + shift.z * p->x.strides[kZ];
  return shift;
}

HELPER bool is_inside(const Product* p, int4 position) {
  return ((uint)position.x < p->window.input[0]) & ((uint)position.y < p->window.input[1]) &
         ((uint)position.z < p->window.input[2]);
}

HELPER global const real* panel_of(const Product* p, global const real* weights, int panel) {
  return weights + ((int)get_global_id(2) * p->panels + panel) * p->depth * PANEL;
}

HELPER Point point_of(const Product* p, int4 pixel, int column) {
  const Point point = {{column, pixel.x, pixel.y, pixel.z, pixel.w, get_global_id(2)}, min(WIDTH, p->columns - column)};
  return point;
}

#define FOR_TAPS                                           \
  for (int tap_z = 0; tap_z < p.window.taps[2]; ++tap_z)   \
    for (int tap_y = 0; tap_y < p.window.taps[1]; ++tap_y) \
      for (int tap_x = 0; tap_x < p.window.taps[0]; ++tap_x)
