// Turns tiles of TILE x TILE in local memory, so that neighbouring work-items read and write neighbouring elements.

KERNEL(TILE, GROUP / TILE) transpose(global const real* x, global real* y, Transpose p) {
  // The extra column spreads a column of the tile over all the banks.
  local float tile[TILE][TILE + 1];
  Point corner = locate(&p.space, get_group_id(0));
  corner.at[1] *= TILE;
  const int width = corner.count;
  const int height = min(TILE, p.height - corner.at[1]);
  const int lane = get_local_id(0);

  x += offset_of(&p.x, &corner);
  for (int i = get_local_id(1); i < TILE; i += GROUP / TILE) {
    if (i < width && lane < height) tile[i][lane] = load(x + (i * p.x.strides[0] + lane));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  y += offset_of(&p.y, &corner);
  for (int i = get_local_id(1); i < TILE; i += GROUP / TILE) {
    if (i < height && lane < width) store(tile[lane][i], y + (i * p.y.strides[1] + lane));
  }
}
