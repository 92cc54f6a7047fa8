// Runs the C++ snippets of the manual. tests/python/runtime checks that each stands here word for word.
#include <filesystem>

#include "api/models.h"
#include "brink/stream_batch.h"
#include "ops/layers/conv.h"
#include "ops/reduction/cumsum.h"

namespace brink::testing {
namespace {

/// Works in a scratch folder that has the manual's models.
class Manual : public ::testing::Test {
 protected:
  Manual() {
    std::filesystem::create_directory(folder_);
    std::filesystem::current_path(folder_);
    model_of(classifier()).save("classifier.onnx");
    model_of(running_sum()).save("sum.onnx");
  }
  ~Manual() override {
    std::filesystem::current_path(earlier_);
    std::filesystem::remove_all(folder_);
  }

 private:
  /// Each channel's sum, squared.
  static Graph classifier() {
    Graph graph;
    Builder b(graph);
    const ValueId image = graph.add_input("image", {ElementType::f32, {Dim::symbol("batch"), 3, 2, 2}});
    const ValueId features = ops::reduce(b, ops::Reduce::Function::sum, image, {2, 3}, false);
    graph.add_name(features, {"features"});
    graph.add_output("scores", ops::mul(b, features, features));
    return graph;
  }

  static Graph running_sum() {
    Graph graph;
    Builder b(graph);
    const ValueId x = graph.add_input("x", {ElementType::f32, {1, 2}});
    const ValueId sum = ops::add(b, graph.add_input("sum_in", {ElementType::f32, {1, 2}}), x);
    graph.add_output("y", ops::unary(b, ops::Unary::Function::relu, sum));
    graph.add_output("sum_out", sum);
    return graph;
  }

  std::filesystem::path earlier_ = std::filesystem::current_path();
  std::filesystem::path folder_ = scratch_path("manual");
};

TEST_F(Manual, RunsAModel) {
  brink::CompiledModel compiled = brink::Model::read("classifier.onnx").compile("CPU", {.threads = 2});
  brink::Request request = compiled.create_request();

  std::vector<float> pixels(12, 0.5F);
  request.set_input("image", brink::Tensor::wrap(brink::ElementType::f32, {1, 3, 2, 2}, pixels.data()));
  request.infer();
  std::span<const float> scores = request.output("scores").values<float>();
  EXPECT_EQ(scores[2], 4);

  const brink::Tensor kept = request.output("scores");
  pixels.assign(12, 1.0F);
  request.infer();  // `kept` still has the earlier scores.
  EXPECT_TRUE(close(kept, floats({1, 3}, {4, 4, 4})));

  float best = 0;
  request.start([&](const std::exception_ptr& error) {
    if (!error) best = request.output(0).values<float>()[0];
  });
  request.wait();
  EXPECT_EQ(best, 16);

  std::string message;
  try {
    request.set_input("imgae", brink::Tensor(brink::ElementType::f32, {1, 3, 2, 2}));
  } catch (const brink::Error& error) {
    message = error.what();
  }
  EXPECT_EQ(
      message,
      "classifier.onnx: there is no input 'imgae'; the model's inputs are 'image'\n  hint: did you mean 'image'?");
}

TEST_F(Manual, FollowsARemedy) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {1, 1, Dim::symbol("time")}});
  ops::Window window = ops::Window::of({4});
  window.strides = {4};
  graph.add_output("y", b.emit(ops::Conv{window}, {x, b.constant(floats({1, 1, 4}, {1, 2, 3, 4}))}));
  model_of(graph).save("strided.onnx");

  std::string message;
  std::vector<std::string> chunks;
  try {
    const brink::StreamingModel form(brink::Model::read("strided.onnx"), {.axes = {{"", 2}}, .chunk = 6});
  } catch (const brink::Error& error) {
    message = error.what();
    for (const brink::Remedy& remedy : error.remedies()) {
      if (remedy.kind == brink::Remedy::chunk) chunks.push_back(remedy.values.at(0));  // "4" and "8"
    }
  }
  EXPECT_TRUE(message.ends_with("the nearest that fit are StreamOptions::chunk = 4 and StreamOptions::chunk = 8"))
      << message;
  EXPECT_EQ(chunks, (std::vector<std::string>{"4", "8"}));
}

TEST_F(Manual, ChangesAModel) {
  const brink::Model model = brink::Model::read("classifier.onnx", {.outputs = {"features"}});
  const std::string input = brink::to_string(model.inputs().front());  // "f32[batch,3,2,2]"

  const brink::Model fixed = model.with_shapes({{"image", {4, 3, 2, 2}}});
  const brink::SaveReport report = fixed.save("features.xml", {.compress_to_fp16 = true});
  EXPECT_EQ(input, "f32[batch,3,2,2]");
  EXPECT_EQ(report.files, (std::vector<std::string>{"features.xml", "features.bin"}));
  EXPECT_EQ(Model::read("features.xml").outputs().at(0).static_shape(), (Ints{4, 3}));

  double total_us = 0;
  brink::Request timed = model.compile("CPU", {.counters = true}).create_request();
  timed.set_input(0, brink::Tensor(brink::ElementType::f32, {1, 3, 2, 2}));
  timed.infer();
  for (const brink::Counter& counter : timed.counters()) total_us += counter.time_us;
  EXPECT_GT(total_us, 0);
}

TEST_F(Manual, KeepsState) {
  const brink::CompiledModel compiled = brink::Model::read("sum.onnx").with_state({{"sum_in", "sum_out"}}).compile();
  brink::Request request = compiled.create_request();
  request.set_input("x", brink::Tensor::of<float>({1, 2}, {1, 10}));
  request.infer();
  request.infer();

  const brink::Tensor sum = request.state("sum_in");  // 2 and 20
  request.reset_state();
  request.set_state("sum_in", sum);

  request.save_state("call.state");

  brink::Request resumed = compiled.create_request();
  resumed.load_state("call.state");
  EXPECT_TRUE(close(resumed.state("sum_in"), floats({1, 2}, {2, 20})));
}

TEST_F(Manual, KeepsACacheThatGrows) {
  Graph graph;
  Builder b(graph);
  const ValueId ids = graph.add_input("input_ids", {ElementType::i64, {1, Dim::symbol("length")}});
  const ValueId seen =
      ops::concat(b, {graph.add_input("past_0", {ElementType::i64, {1, Dim::symbol("past")}}), ids}, 1);
  graph.add_output("logits", ops::reduce(b, ops::Reduce::Function::sum, seen, {1}, false));
  graph.add_output("present_0", seen);
  model_of(graph).save("decoder.onnx");

  const brink::Model model = brink::Model::read("decoder.onnx");
  const brink::CompiledModel compiled =
      model.with_state(model.cache_pairs()).compile("CPU", {.max_state_length = 2048});
  brink::Request chat = compiled.create_request();
  chat.set_input("input_ids", brink::Tensor::of<std::int64_t>({1, 3}, {1, 17, 42}));
  chat.infer();

  brink::Request beam = compiled.create_request();
  beam.copy_state_from(chat);
  beam.truncate_state(chat.state_length() - 1);

  EXPECT_EQ(run(beam, {Tensor::of<std::int64_t>({1, 1}, {100})}).values<std::int64_t>()[0], 118);
  EXPECT_EQ(run(chat, {Tensor::of<std::int64_t>({1, 1}, {100})}).values<std::int64_t>()[0], 160);
}

TEST_F(Manual, Streams) {
  Graph graph;
  Builder b(graph);
  const ValueId audio = graph.add_input("audio", {ElementType::f32, {1, Dim::symbol("time")}});
  graph.add_output("total", b.emit(ops::CumSum{}, {audio, ops::scalar(b, ElementType::i64, 1)}));
  model_of(graph).save("filter.onnx");

  const brink::StreamingModel form(brink::Model::read("filter.onnx"), {.axes = {{"audio", 1}}, .chunk = 2});
  brink::Stream stream(form, form.model().compile("CPU", {.threads = 1}));
  const brink::Tensor ready = stream.push(brink::Tensor::of<float>({1, 3}, {1, 2, 3}))[0];  // Two frames
  const brink::Tensor rest = stream.flush()[0];                                             // The third
  EXPECT_TRUE(close(ready, floats({1, 2}, {1, 3})));
  EXPECT_TRUE(close(rest, floats({1, 1}, {6})));

  brink::StreamBatch batch(form, 16);
  const brink::StreamBatch::Caller caller = batch.join();
  batch.push(caller, brink::Tensor::of<float>({1, 2}, {4, 5}));
  const brink::Tensor own = batch.pull(caller)[0];
  batch.leave(caller);
  EXPECT_TRUE(close(own, floats({1, 2}, {4, 9})));
}

}  // namespace
}  // namespace brink::testing
