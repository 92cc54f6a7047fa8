// For GPUs: a group multiplies tiles in local memory, DEPTH terms at a time, and each work-item sums ROWS x WIDTH of
// the result. The image is unfolded as it is loaded, with neighbouring work-items on neighbouring channels. The next
// tiles wait in registers, so that their loads overlap the arithmetic.

#define DEPTH 16
#define GROUP_COLUMNS (PANEL / WIDTH)
#define GROUP_ROWS (GROUP / GROUP_COLUMNS)
#define TILE_ROWS (GROUP_ROWS * ROWS)
#define INPUT_LOADS (TILE_ROWS * DEPTH / GROUP)
#define WEIGHT_LOADS (PANEL * DEPTH / GROUP)

HELPER void fetch(const Product* p, global const real* x, global const real* weights, local const int4* origins,
                  int item, int first_term, float* next_inputs, float* next_weights) {
  const uint term = first_term + item % DEPTH;
  const uint tap = term / p->channels;
  const uint line = tap / p->window.taps[0];
  const uint plane = line / p->window.taps[1];
  int4 shift = shift_of(p, tap - line * p->window.taps[0], line - plane * p->window.taps[1], plane);
  shift.w += term - tap * p->channels;
  UNROLL for (int i = 0; i < INPUT_LOADS; ++i) {
    const int4 position = origins[i * (GROUP / DEPTH) + item / DEPTH] + shift;
    next_inputs[i] = term < p->depth && is_inside(p, position) ? load(x + position.w) : 0.0f;
  }
  UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) {
    const int at = first_term * PANEL + i * GROUP + item;
    next_weights[i] = at < p->depth * PANEL ? load(weights + at) : 0.0f;
  }
}

KERNEL(GROUP_COLUMNS, GROUP_ROWS) product_tiled(PRODUCT_BUFFERS, Product p) {
  local int4 origins[TILE_ROWS];
  // Four more columns move each term to other banks, and keep the rows aligned for vector reads.
  local float input_tile[DEPTH][TILE_ROWS + 4] __attribute__((aligned(16)));
  local floatv weight_tile[DEPTH * GROUP_COLUMNS];

  const int item = get_local_id(1) * GROUP_COLUMNS + get_local_id(0);
  const int first_row = get_group_id(1) * TILE_ROWS;
  for (int row = item; row < TILE_ROWS; row += GROUP) {
    origins[row] = origin_of(&p, pixel_of(&p, min(first_row + row, p.rows - 1)));
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  floatv sums[ROWS];
  UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = 0.0f;
  float next_inputs[INPUT_LOADS];
  float next_weights[WEIGHT_LOADS];
  weights = panel_of(&p, weights, get_group_id(0));
  fetch(&p, x, weights, origins, item, 0, next_inputs, next_weights);

  for (int first_term = 0; first_term < p.depth; first_term += DEPTH) {
    UNROLL for (int i = 0; i < INPUT_LOADS; ++i) {
      input_tile[item % DEPTH][i * (GROUP / DEPTH) + item / DEPTH] = next_inputs[i];
    }
    UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) ((local float*)weight_tile)[i * GROUP + item] = next_weights[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    fetch(&p, x, weights, origins, item, first_term + DEPTH, next_inputs, next_weights);
    _Pragma("unroll 4") for (int term = 0; term < DEPTH; ++term) {
      const floatv w = weight_tile[term * GROUP_COLUMNS + get_local_id(0)];
      UNROLL for (int row = 0; row < ROWS; ++row) sums[row] += input_tile[term][get_local_id(1) * ROWS + row] * w;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  // The sums take turns in the first register, which needs neither a variable index nor a copy of the code for each.
  const int own_row = first_row + get_local_id(1) * ROWS;
  const int column = get_global_id(0) * WIDTH;
  const int end = column < p.columns ? min(own_row + ROWS, p.rows) : 0;
  NO_UNROLL for (int row = own_row; row < end; ++row) {
    const Point point = point_of(&p, pixel_of(&p, row), column);
    FINISH(sums[0], point);
    UNROLL for (int i = 1; i < ROWS; ++i) sums[i - 1] = sums[i];
  }
}
