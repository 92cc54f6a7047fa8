#include "api/models.h"
#include "base/limits.h"

namespace brink::testing {
namespace {

/// Gives its input, and calls a function, so that a test acts at a known point of an inference.
struct CallOut {
  static constexpr std::string_view kName = "CallOut";
  std::shared_ptr<std::function<void()>> action;

  Shapes shapes(const Inputs& in) const { return {in.shape(0)}; }
  void evaluate(const Inputs& in, Outputs& out) const {
    (*action)();
    out.set(0, in[0]);
  }
  bool operator==(const CallOut&) const { return false; }
};

class Cancelling : public OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, Cancelling, ::testing::Values("CPU", "REFERENCE", "HETERO:VPU_SIM,CPU"));

TEST_P(Cancelling, StopsBeforeTheNextStepAndLeavesTheState) {
  const auto first = std::make_shared<std::function<void()>>([] {});
  int later_calls = 0;
  const auto later = std::make_shared<std::function<void()>>([&] { ++later_calls; });
  Graph graph;
  Builder b(graph);
  const ValueId total = graph.add_state("total", floats({1}, {0}));
  const ValueId next = ops::add(b, total, graph.add_input("x", {ElementType::f32, {1}}));
  graph.write_state(total, next);
  graph.add_output("y", b.emit(CallOut{later}, {b.emit(CallOut{first}, {next})}));

  Request request = request_for(graph);
  request.cancel();  // Nothing is running.
  run(request, {floats({1}, {1})});
  *first = [&] { request.cancel(); };
  EXPECT_TRUE(refuses([&] { request.infer(); }, Error::Kind::cancelled, "cancelled"));
  EXPECT_EQ(later_calls, 1);
  *first = [] {};
  EXPECT_TRUE(close(run(request, {floats({1}, {1})}), floats({1}, {2})));
}

TEST_P(Cancelling, EndsALongLoopThatWasStartedInTheBackground) {
  Request request = request_for(powers());
  request.set_input(0, floats({1}, {0}));
  request.set_input(1, filled(ElementType::i64, {}, limits::kLoopIterations));
  request.start();
  request.cancel();
  EXPECT_TRUE(refuses([&] { request.wait(); }, Error::Kind::cancelled, "sample.onnx"));
  EXPECT_TRUE(close(run(request, {floats({1}, {2}), filled(ElementType::i64, {}, 2)}), floats({1}, {18})));
}

}  // namespace
}  // namespace brink::testing
