// WarpAffine for the GPU, as warp_affine.cpp defines it. A work item does one row and column of every plane.

#define HEIGHT INPUT0_DIMS[2]
#define WIDTH INPUT0_DIMS[3]

float pixel(const __global INPUT0_TYPE* plane, int row, int column) {
  if (row < 0 || row >= HEIGHT || column < 0 || column >= WIDTH) return 0;
  return plane[row * INPUT0_PITCHES[2] + column * INPUT0_PITCHES[3]];
}

float blend(const __global INPUT0_TYPE* plane, float y, float x) {
  // Written so that NaN is outside too.
  if (!(y > -1 && y < HEIGHT && x > -1 && x < WIDTH)) return 0;
  const int row = (int)floor(y);
  const int column = (int)floor(x);
  const float upper = mix(pixel(plane, row, column), pixel(plane, row, column + 1), x - column);
  const float lower = mix(pixel(plane, row + 1, column), pixel(plane, row + 1, column + 1), x - column);
  return mix(upper, lower, y - row);
}

__kernel void warp_affine(const __global INPUT0_TYPE* image, const __global INPUT1_TYPE* matrices,
                          __global OUTPUT0_TYPE* result) {
  const int row = get_global_id(0);
  const int column = get_global_id(1);
  // The width was rounded up to whole work groups.
  if (column >= OUTPUT0_DIMS[3]) return;
  const bool is_shared = INPUT1_DIMS[0] * INPUT1_PITCHES[0] == 6;

  for (int b = 0; b < OUTPUT0_DIMS[0]; ++b) {
    const __global INPUT1_TYPE* m = matrices + INPUT1_OFFSET + (is_shared ? 0 : 6 * b);
    const float x = (float)m[0] * column + (float)m[1] * row + m[2];
    const float y = (float)m[3] * column + (float)m[4] * row + m[5];
    for (int f = 0; f < OUTPUT0_DIMS[1]; ++f) {
      const int at = b * OUTPUT0_PITCHES[0] + f * OUTPUT0_PITCHES[1] + row * OUTPUT0_PITCHES[2] +
                     column * OUTPUT0_PITCHES[3];
      result[OUTPUT0_OFFSET + at] = blend(image + INPUT0_OFFSET + b * INPUT0_PITCHES[0] + f * INPUT0_PITCHES[1], y, x);
    }
  }
}
