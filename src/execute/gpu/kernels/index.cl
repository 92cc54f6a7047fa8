// Gathers and scatters elements of any size.

KERNEL(GROUP, 1)
index_elements(global const void* from, global void* to, global const void* indices, global uint* faults, Index p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  const int first = offset_of(&p.indices, &point);
  int indexed = offset_of(&p.indexed, &point);
  bool is_valid = true;
  UNROLL for (int i = 0; i < kAxes; ++i) {
    if (i >= p.coordinates) break;
    long index = load_integer(indices, p.index_type, first + i * p.coordinate_stride);
    if (index < 0) index += p.limits[i];
    is_valid &= (ulong)index < (ulong)p.limits[i];
    if (is_valid) indexed += (int)index * p.strides[i];
  }
  if (!is_valid) {
    report(faults, p.fault);
    return;
  }

  const int dense = offset_of(&p.dense, &point);
  const int source = p.scatters ? dense : indexed;
  const int target = p.scatters ? indexed : dense;
  switch (p.element_bytes) {
    case 1: ((global uchar*)to)[target] = ((global const uchar*)from)[source]; break;
    case 2: ((global ushort*)to)[target] = ((global const ushort*)from)[source]; break;
    case 4: ((global uint*)to)[target] = ((global const uint*)from)[source]; break;
    default: ((global ulong*)to)[target] = ((global const ulong*)from)[source];
  }
}
