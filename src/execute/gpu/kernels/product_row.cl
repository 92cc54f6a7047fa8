// For GPUs, when there are too few rows to fill a tile: a group takes one panel of one row, and shares out the terms.

#define GROUP_COLUMNS (PANEL / WIDTH)
#define SLICES (GROUP / GROUP_COLUMNS)

KERNEL(GROUP_COLUMNS, SLICES) product_row(PRODUCT_BUFFERS, Product p) {
  local floatv partial_sums[SLICES][GROUP_COLUMNS];
  const int slice = get_local_id(1);
  const int4 pixel = pixel_of(&p, get_group_id(1));
  const int4 origin = origin_of(&p, pixel);

  floatv sum = 0.0f;
  weights = panel_of(&p, weights, get_group_id(0)) + get_local_id(0) * WIDTH;
  FOR_TAPS {
    const int4 position = origin + shift_of(&p, tap_x, tap_y, tap_z);
    const int channels = is_inside(&p, position) ? p.channels : 0;
    for (int channel = slice; channel < channels; channel += SLICES) {
      sum += load(x + (position.w + channel)) * load_whole(weights + channel * PANEL);
    }
    weights += p.channels * PANEL;
  }
  partial_sums[slice][get_local_id(0)] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);

  const Point point = point_of(&p, pixel, get_global_id(0) * WIDTH);
  if (slice == 0 && point.count > 0) {
    for (int i = 1; i < SLICES; ++i) sum += partial_sums[i][get_local_id(0)];
    FINISH(sum, point);
  }
}
