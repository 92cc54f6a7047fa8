// For devices without real local memory, where caches do its work: each work-item sums ROWS x PANEL in registers.
// A tap that falls into the padding reads `zeros`, so the inner loop has no test.

#define VECTORS (PANEL / WIDTH)

KERNEL(GROUP_COLUMNS, GROUP_ROWS) product_direct(PRODUCT_BUFFERS, global const real* zeros, Product p) {
  const int panel = get_global_id(0);
  const int first_row = get_global_id(1) * ROWS;
  if (panel >= p.panels || first_row >= p.rows) return;
  const int rows = min(ROWS, p.rows - first_row);

  // Rows past the end repeat the last one, and are not stored.
  int4 pixels[ROWS];
  int4 origins[ROWS];
  int4 pixel = pixel_of(&p, first_row);
  NO_UNROLL for (int row = 0; row < ROWS; ++row) {
    pixels[row] = pixel;
    origins[row] = origin_of(&p, pixel);
    if (row + 1 < rows && ++pixel.x == p.output[0]) pixel = pixel_of(&p, first_row + row + 1);
  }

  floatv sums[ROWS][VECTORS];
  UNROLL for (int row = 0; row < ROWS; ++row) {
    UNROLL for (int v = 0; v < VECTORS; ++v) sums[row][v] = 0.0f;
  }
  weights = panel_of(&p, weights, panel);
  FOR_TAPS {
    const int4 shift = shift_of(&p, tap_x, tap_y, tap_z);
    global const real* inputs[ROWS];
    UNROLL for (int row = 0; row < ROWS; ++row) {
      const int4 position = origins[row] + shift;
      inputs[row] = is_inside(&p, position) ? x + position.w : zeros;
    }
    NO_UNROLL for (int channel = 0; channel < p.channels; ++channel, weights += PANEL) {
      floatv w[VECTORS];
      UNROLL for (int v = 0; v < VECTORS; ++v) w[v] = load_whole(weights + v * WIDTH);
      UNROLL for (int row = 0; row < ROWS; ++row) {
        const float input = load(inputs[row] + channel);
        UNROLL for (int v = 0; v < VECTORS; ++v) sums[row][v] += input * w[v];
      }
    }
  }

  // Indexing `sums` by a variable would keep it out of registers all along.
  floatv results[ROWS * VECTORS];
  UNROLL for (int i = 0; i < ROWS * VECTORS; ++i) results[i] = sums[i / VECTORS][i % VECTORS];
  NO_UNROLL for (uint i = 0; i < rows * VECTORS; ++i) {
    const Point point = point_of(&p, pixels[i / VECTORS], panel * PANEL + i % VECTORS * WIDTH);
    if (point.count > 0) FINISH(results[i], point);
  }
}
