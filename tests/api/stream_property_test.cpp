#include <algorithm>
#include <cstdlib>

#include "api/model_access.h"
#include "brink/stream_batch.h"
#include "graph/evaluate.h"
#include "stream_support.h"

namespace brink::testing {
namespace {

/// BRINK_STREAM_GRAPHS asks for a longer search.
int64_t graph_count() {
  const char* text = std::getenv("BRINK_STREAM_GRAPHS");
  return text != nullptr ? std::atoll(text) : 400;
}

void check_random_graph(int64_t seed, const std::string& device) {
  Random random(static_cast<std::uint64_t>(seed));
  const int64_t frames = random.chance(0.3F) ? random.integer(1, 5) : random.integer(6, 60);
  const Graph fixed = random_streamable_graph(random, frames, device == "CPU");
  const bool is_open = frames < 3 || random.chance(0.6F);
  SCOPED_TRACE("seed " + std::to_string(seed) + (is_open ? ", open\n" : ", fixed\n") + to_string(fixed));
  const std::vector<Tensor> inputs{random.floats(fixed.shape(fixed.inputs()[0].value).sizes())};
  const std::vector<Tensor> expected = evaluate(fixed, inputs);

  try {
    const Model whole = ModelAccess::from_graph(is_open ? with_open_axis(fixed, 2) : fixed, "random", "ONNX");
    StreamOptions options{.axes = {{"x", 2}}, .length = frames};
    options.chunk = StreamingModel(whole, options).info().chunk * random.pick({1, 1, 2, 3, 7});
    const StreamingModel form(whole, options);
    Stream stream(form, form.model().compile(device, {.threads = 1}));
    for (const int64_t largest_push : {3, 40}) {
      const std::vector<Tensor> outputs = run_stream(stream, form.info(), inputs, random, largest_push);
      for (size_t i = 0; i < outputs.size(); ++i) {
        ASSERT_TRUE(close(outputs[i], expected[i], 1e-4)) << "with chunks of " << *options.chunk;
      }
      stream.reset();
    }
  } catch (const Error& error) {
    FAIL() << error.what();
  }
}

TEST(StreamProperty, AStreamOfUnknownLengthIsExactOrRefused) {
  int64_t exact = 0;
  int64_t refused = 0;
  for (int64_t seed = 0; seed < graph_count(); ++seed) {
    Random random(static_cast<std::uint64_t>(seed));
    const Graph fixed = random_streamable_graph(random, random.integer(6, 40));
    const StreamingModel form(ModelAccess::from_graph(with_open_axis(fixed, 2), "random", "ONNX"),
                              {.axes = {{"x", 2}}});
    if (form.info().assumptions.empty()) continue;
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(fixed));
    const std::vector<Tensor> inputs{random.floats(fixed.shape(fixed.inputs()[0].value).sizes())};
    Stream stream(form, form.model().compile("REFERENCE"));
    try {
      EXPECT_TRUE(
          close(run_stream(stream, form.info(), inputs, random, 9).back(), evaluate(fixed, inputs).back(), 1e-4));
      ++exact;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("has SAME padding and a stride"), std::string::npos) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(exact, 0);
  EXPECT_GT(refused, 0);
}

/// Each caller starts a few frames after the one before, and so is at another position in every step that they share.
TEST(StreamProperty, EachCallerOfABatchGetsItsOwnSequence) {
  constexpr int64_t kCallers = 3;
  int64_t batches = 0;
  for (int64_t seed = 0; seed < graph_count() / 2; ++seed) {
    Random random(static_cast<std::uint64_t>(seed));
    const int64_t frames = random.integer(6, 40);
    const Graph fixed = random_streamable_graph(random, frames);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(fixed));
    const StreamingModel form(ModelAccess::from_graph(with_open_axis(fixed, 2), "random", "ONNX"),
                              {.axes = {{"x", 2}}, .length = frames});
    if (!std::ranges::all_of(form.model().states(),
                             [](const TensorInfo& state) { return state.static_shape().has_value(); }))
      continue;
    ++batches;
    StreamBatch batch(form, kCallers + seed % 2, seed % 4 == 0 ? "REFERENCE" : "CPU", {.threads = 1});
    std::vector<std::pair<StreamBatch::Caller, Tensor>> callers;
    for (int64_t i = 0; i < kCallers; ++i) {
      const auto& [caller, x] =
          callers.emplace_back(batch.join(), random.floats(fixed.shape(fixed.inputs()[0].value).sizes()));
      batch.push(caller, x);
      // These steps, which no one pulls, take the earlier callers along.
      const StreamBatch::Caller passing = i + 1 < kCallers ? batch.join() : caller;
      if (passing == caller) continue;
      Ints sizes = x.shape();
      sizes[2] = form.info().chunk * random.integer(1, 3);
      batch.push(passing, random.floats(sizes));
      batch.pull(passing);
      batch.leave(passing);
    }
    for (const auto& [caller, x] : callers) {
      ASSERT_TRUE(close(batch.flush(caller).back(), evaluate(fixed, std::vector{x}).back(), 1e-4));
    }
  }
  EXPECT_GT(batches, graph_count() / 4);
}

TEST(StreamProperty, RandomGraphsGiveTheWholeSequenceOnTheReference) {
  for (int64_t seed = 0; seed < graph_count(); ++seed) check_random_graph(2 * seed, "REFERENCE");
}

TEST(StreamProperty, RandomGraphsGiveTheWholeSequenceOnTheCpu) {
  for (int64_t seed = 0; seed < graph_count(); ++seed) check_random_graph(2 * seed + 1, "CPU");
}

}  // namespace
}  // namespace brink::testing
