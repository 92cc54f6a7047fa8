#include "api/models.h"
#include "ops/layers/matmul.h"

namespace brink::testing {
namespace {

Model dense_model(int64_t outputs = 4) {
  Graph graph;
  Builder b(graph, {{"dense", "MatMul"}});
  const ValueId x = graph.add_input("x", {ElementType::f32, {1, 16}});
  graph.add_output("y", b.emit(ops::MatMul{}, {x, b.constant(Random(1).floats({16, outputs}))}));
  graph.add_name(graph.outputs()[0].value, {"y"});
  return model_of(std::move(graph));
}

Tensor load_input(std::size_t index) { return Random(index).floats({16}); }

// tests/python/quantize checks that the manual's snippet stands here word for word.
TEST(Quantize, TheManualsSnippetRuns) {
  const Model model = dense_model(1024);
  const brink::Samples samples{100, [&](std::size_t index) { return brink::Sample{{load_input(index)}}; }};
  const brink::QuantizeResult result = brink::quantize(model, samples, {.bits = 8, .target_snr_db = 30});
  const brink::CompiledModel compiled = result.model.compile("CPU");
  const brink::PrecisionReport report = brink::precision_report(model, "DSP_SIM", {.calibration = samples});
  const brink::Model small = brink::quantize_weights(model, {.bits = 4}).model;

  Request exact = model.compile("REFERENCE").create_request();
  Request rounded = compiled.create_request();
  const Tensor x = load_input(0).reshaped({1, 16});
  EXPECT_TRUE(close(run(rounded, {x}), run(exact, {x}), 0.05));
  Request of_nibbles = small.compile("CPU").create_request();
  EXPECT_TRUE(close(run(of_nibbles, {x}), run(exact, {x}), 0.2));
  EXPECT_TRUE(result.reaches_target && result.widened.empty());
  ASSERT_EQ(report.layers.size(), 1);
  EXPECT_EQ(report.layers[0].declared, ElementType::f32);
  EXPECT_EQ(report.layers[0].precision, ElementType::i8);
  EXPECT_GT(report.layers[0].result.snr_db.value_or(0), 30);
}

TEST(Quantize, RefusesBadOptionsAndSamples) {
  const Model model = dense_model();
  const Samples good{4, [](std::size_t index) { return Sample{{load_input(index)}}; }};
  const Samples bare{4, [](std::size_t) { return Sample{{}, "bare.bin"}; }};
  EXPECT_TRUE(refuses([&] { quantize(model, {}); }, kInvalid, "no samples"));
  EXPECT_TRUE(refuses([&] { quantize(model, bare); }, kInvalid, "sample 0 (bare.bin) has 0 tensors"));
  EXPECT_TRUE(refuses([&] { quantize(model, good, {.bits = 4}); }, kInvalid, "8 or 16"));
  EXPECT_TRUE(refuses([&] { quantize(model, good, {.layer_bits = {{"dense", 12}}}); }, kInvalid, "not 12"));
}

TEST(Quantize, ProgressReachesTheEndOfEachStage) {
  std::map<std::string, double> reached;
  const Samples samples{5, [](std::size_t index) { return Sample{{load_input(index)}}; }};
  quantize(dense_model(), samples,
           {.progress = [&](std::string_view stage, double fraction) { reached[std::string(stage)] = fraction; }});
  EXPECT_EQ(reached, (std::map<std::string, double>{{"reading", 1}, {"calibrating", 1}, {"measuring", 1}}));
}

}  // namespace
}  // namespace brink::testing
