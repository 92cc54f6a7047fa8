// What only a block with open sizes does: keep its memory over many shapes, and find out late what it cannot run.
#include "base/numbers.h"
#include "devices/gpu/gpu_trials.h"
#include "execute/gpu/context.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "ops/layers/matmul.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"

namespace brink::testing {
namespace {

int64_t device_bytes() { return gpu::Context::of(gpu::choose_hardware(std::nullopt)).bytes_in_use(); }

/// One input, and one output.
struct OpenRequest {
  explicit OpenRequest(const LoadedBlock& block) : execution(block.instantiate(arena)) {}

  Tensor operator()(const Tensor& x) const {
    execution->bind(std::array{&x});
    Tensor y(ElementType::f32, execution->output_shape(0));
    execution->run(std::array<const std::byte*, 1>{x.data()}, std::array{y.data()}, {});
    return y;
  }

  ::testing::AssertionResult agrees(const Graph& graph, const Tensor& x, double tolerance = 1e-5) const {
    return close((*this)(x), evaluate(graph, std::array{x})[0], tolerance);
  }

  bool ran(std::string_view kernel) const {
    return std::ranges::count(execution->steps(), kernel, &StepInfo::kernel) > 0;
  }

  std::shared_ptr<Arena> arena = std::make_shared<Arena>();
  std::unique_ptr<Execution> execution;
};

ValueId open_rows(Trial& t, int64_t columns) {
  return t.graph().add_input("x", {ElementType::f32, Shape{Dim::unknown(), columns}});
}

/// As a list of one size.
ValueId row_count(Trial& t, ValueId x) { return ops::slice(t, t.emit(ops::ShapeOf{}, {x}), 0, 0, 1); }

TEST_P(Gpu, WeightsAreOnTheDeviceOnceForAllShapesAndRequests) {
  Trial t(1);
  const ValueId weights = t.weights({64, 64}, -0.2F, 0.2F);
  t.graph().add_output("y", t.emit(ops::MatMul{}, {t.emit(ops::MatMul{}, {open_rows(t, 64), weights}), weights}));
  const auto gpu = device();
  const int64_t before = device_bytes();
  const auto block = gpu->compile(t.graph());
  const std::array requests{OpenRequest(*block), OpenRequest(*block)};
  for (const OpenRequest& request : requests) {
    for (const int64_t rows : {1, 70, 3, 17}) EXPECT_TRUE(request.agrees(t.graph(), t.random.floats({rows, 64})));
    request.arena->release();
  }
  EXPECT_EQ(device_bytes() - before, 64 * 64 * 4);
  EXPECT_TRUE(requests[0].agrees(t.graph(), t.random.floats({17, 64}))) << "at the sizes that it is still bound to";
}

TEST_P(Gpu, APartOfAWeightThatFollowsTheSizesLeavesNothingBehind) {
  Trial t(1);
  const ValueId x = open_rows(t, 8);
  const ValueId part =
      t.emit(ops::Slice{}, {t.weights({40, 8}), ops::integers(t, {0}), row_count(t, x), ops::integers(t, {0})});
  t.graph().add_output("y", t.emit(ops::MatMul{true}, {ops::add(t, x, part), part}));
  const auto gpu = device();
  const int64_t before = device_bytes();
  const auto block = gpu->compile(t.graph());
  const OpenRequest request(*block);
  for (const int64_t rows : {3, 40, 1, 9}) EXPECT_TRUE(request.agrees(t.graph(), t.random.floats({rows, 8})));
  request.arena->release();
  EXPECT_EQ(device_bytes() - before, 40 * 8 * 4);
}

TEST_P(Gpu, ARequestIsAsLargeAsItsLargestShape) {
  Trial t(1);
  const ValueId x = open_rows(t, 1024);
  const ValueId left = ops::mul(t, x, x);
  t.graph().add_output("y", ops::mul(t, ops::concat(t, {ops::mul(t, left, x), left}, 0), t.weights({1})));
  const auto gpu = device();
  const auto block = gpu->compile(t.graph());
  const auto bytes_after = [&](const Ints& row_counts) {
    const OpenRequest request(*block);
    for (const int64_t rows : row_counts) request(Tensor(ElementType::f32, {rows, 1024}));
    const int64_t held = device_bytes();
    request.arena->release();
    return held - device_bytes();
  };
  const int64_t largest = bytes_after({80});
  EXPECT_EQ(largest, 2 * 160 * 1024 * 4) << "the Concat, and the result in the place of the input";
  EXPECT_LE(bytes_after({5, 30, 1, 80, 79, 12}), largest * 11 / 10);
}

TEST_P(Gpu, TheHostTakesOverOnlyAtSizesThatNoKernelTakes) {
  Trial t(1);
  const ValueId x = open_rows(t, 5);
  t.set_origins({{"gram", "MatMul"}});
  const ValueId product = t.emit(ops::MatMul{}, {ops::transpose(t, x, {1, 0}), x});
  t.graph().add_output("y", ops::unary(t, ops::Unary::Function::relu, ops::add(t, product, t.weights({5}))));
  const auto gpu = device();
  const auto block = gpu->compile(t.graph());
  const OpenRequest request(*block);
  for (const int64_t rows : {2, 0, 3}) {
    EXPECT_TRUE(request.agrees(t.graph(), t.random.floats({rows, 5})));
    EXPECT_EQ(request.ran("host_reference"), rows == 0);
  }
  EXPECT_EQ(gpu->notices().back(),
            "GPU has no kernel for node 'gram' (MatMul) at some sizes, and then runs it on the host");
}

TEST_P(Gpu, TooManyElementsAreRefusedByNameAndTheRequestGoesOn) {
  Trial t(1);
  const ValueId x = open_rows(t, 1);
  t.set_origins({{"outer", "MatMul"}});
  t.graph().add_output("y", t.emit(ops::MatMul{true}, {x, x}));
  const auto gpu = device();
  const auto block = gpu->compile(t.graph());
  const OpenRequest request(*block);
  EXPECT_TRUE(refuses([&] { request(Tensor(ElementType::f32, {50000, 1})); }, Error::Kind::unsupported,
                      "'outer' (MatMul): the GPU cannot hold a tensor f32[50000,50000]"));
  EXPECT_TRUE(request.agrees(t.graph(), t.random.floats({3, 1})));
}

TEST_P(Gpu, AMaskThatFollowsFromSizesStaysFiniteInHalfPrecision) {
  precision = "f16";
  Trial t(1);
  const ValueId x = open_rows(t, 4);
  const ValueId mask = ops::mul(t, ops::cast(t, row_count(t, x), ElementType::f32), t.constant(floats({1}, {-1e9F})));
  t.graph().add_output("y", ops::add(t, ops::mul(t, x, x), mask));
  const auto gpu = device();
  const auto block = gpu->compile(t.graph());
  const OpenRequest request(*block);
  for (const int64_t rows : {2, 3}) {
    EXPECT_TRUE(close(request(Tensor(ElementType::f32, {rows, 4})), filled(ElementType::f32, {rows, 4}, -65504), 0));
  }
}

}  // namespace
}  // namespace brink::testing
