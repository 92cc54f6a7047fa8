#include <cmath>

#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"

namespace brink::testing {
namespace {

/// A convolution or a pool, of the kinds that can run on a band of lines.
ValueId picture_layer(Trial& t, ValueId x) {
  const Ints shape = t.shape(x).sizes();
  const int64_t kind = t.random.integer(0, 5);
  const bool is_winograd = kind == 5;
  const int64_t side = kind <= 1 ? 1 : is_winograd ? 3 : t.random.pick<int64_t>({3, 3, 5});
  ops::Window window = ops::Window::of({side, side});
  if (!is_winograd && shape[2] > 30) window.strides[0] = t.random.pick<int64_t>({1, 1, 2, 3});
  if (kind == 2) window.dilations[0] = t.random.integer(1, 2);
  for (Ints* pads : {&window.pads_before, &window.pads_after})
    *pads = {t.random.integer(0, kind == 4 ? side / 2 : side - 1), side / 2};
  if (kind == 4)
    return t.random.chance(0.5F) ? t.emit(ops::MaxPool{window}, {x}) : t.emit(ops::AveragePool{window}, {x});

  const int64_t groups = kind == 2 || kind == 3 ? shape[1] : 1;
  const int64_t outputs = groups > 1 ? groups : t.random.integer(8, 18);
  const ValueId y =
      t.emit(ops::Conv{window, groups}, {x, t.weights({outputs, shape[1] / groups, side, side}), t.weights({outputs})});
  return t.shape(y) == t.shape(x) && t.random.chance(0.3F) ? ops::add(t, x, y) : y;
}

TEST(CpuBands, ChainsGiveWhatWholePicturesDo) {
  size_t chains = 0;
  for (int seed = 1; seed <= 40; ++seed) {
    Trial t(seed);
    t.traits.cache_bytes = t.random.pick<int64_t>({4 << 10, 64 << 10, 128 << 10});
    const int64_t width = t.random.chance(0.2F) ? 200 : t.random.integer(20, 50);
    ValueId x = t.input({t.random.pick<int64_t>({1, 1, 1, 3}), 8, width == 200 ? 30 : t.random.integer(40, 90), width});
    for (int64_t layers = t.random.integer(2, 5); layers > 0 && t.shape(x)[2].value() >= 9; --layers)
      x = picture_layer(t, x);
    t.output(x);
    ASSERT_TRUE(t.agrees(4e-5)) << "seed " << seed;
    chains += t.chains();
  }
  EXPECT_GE(chains, 20U);
}

}  // namespace
}  // namespace brink::testing
