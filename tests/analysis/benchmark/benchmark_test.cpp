#include "brink/benchmark.h"

#include <filesystem>

#include "analysis/report/escaping.h"
#include "api/models.h"
#include "base/text.h"
#include "ops/indexing/gather.h"

namespace brink::testing {
namespace {

/// Gives the element of {10, 20} that its input names, and fails for any other.
Model lookup() {
  Graph graph;
  Builder b(graph, {{"lookup", "Gather"}});
  const ValueId index = graph.add_input("index", {ElementType::i64, {1}});
  graph.add_output("y", b.emit(ops::Gather{0}, {b.constant(floats({2}, {10, 20})), index}));
  return model_of(std::move(graph));
}

std::vector<Tensor> index_of(int64_t index) {
  Tensor tensor(ElementType::i64, {1});
  tensor.values<int64_t>()[0] = index;
  return {tensor};
}

TEST(Benchmarks, WorkAsTheManualShows) {
  const std::filesystem::path earlier = std::filesystem::current_path();
  const std::filesystem::path folder = scratch_path("benchmark");
  std::filesystem::create_directory(folder);
  std::filesystem::current_path(folder);
  const Model model = lookup();
  const std::vector<Tensor> inputs = index_of(1);

  const brink::CompiledModel compiled = model.compile("CPU", {.threads = 1, .counters = true});
  const brink::Benchmark result = brink::benchmark(compiled, {inputs}, {.iterations = 100, .requests = 2});
  const brink::Roofline first_step = result.roofline(result.counters.front());
  result.report().save("time.html");
  result.save_trace("trace.json");

  EXPECT_EQ(result.iterations, 100);
  EXPECT_EQ(result.counters_by_request.size(), 2);
  EXPECT_EQ(result.counters.front().model_inputs, std::vector<std::string>{"index"});
  EXPECT_EQ(result.counters.front().model_outputs, std::vector<std::string>{"y"});
  EXPECT_GT(first_step.bandwidth_share, 0);
  EXPECT_EQ(first_step.arithmetic_share, std::nullopt);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator("."), {}), 2);
  std::filesystem::current_path(earlier);
  std::filesystem::remove_all(folder);
}

TEST(Benchmarks, EndAtTheFirstFailure) {
  const CompiledModel compiled = lookup().compile("CPU", {.threads = 1});
  for (const int requests : {1, 3}) {
    const BenchmarkOptions options{.seconds = 1000, .requests = requests};
    EXPECT_THROW(benchmark(compiled, {index_of(0), index_of(7)}, options), Error);
  }
}

TEST(Benchmarks, EndWhenProgressThrows) {
  struct Interrupt {};
  const CompiledModel compiled = lookup().compile("CPU", {.threads = 1});
  for (const int requests : {1, 3}) {
    const BenchmarkOptions options{
        .seconds = 1000, .requests = requests, .progress = [](double) { throw Interrupt(); }};
    EXPECT_THROW(benchmark(compiled, {index_of(0)}, options), Interrupt);
  }
}

TEST(Benchmarks, RefuseWhatTheyCannotDo) {
  const CompiledModel compiled = lookup().compile();
  EXPECT_TRUE(refuses([&] { benchmark(compiled, {}); }, kInvalid, "at least one set"));
  EXPECT_TRUE(refuses([&] { benchmark(compiled, {{Tensor()}}); }, kInvalid, "a tensor for each"));
  EXPECT_TRUE(refuses([&] { benchmark(compiled, {index_of(0)}, {.requests = 0}); }, kInvalid, "requests"));
  const Benchmark without_counters = benchmark(compiled, {index_of(0)}, {.iterations = 1});
  EXPECT_TRUE(refuses([&] { without_counters.report(); }, kInvalid, "CompileOptions::counters"));
}

TEST(Reports, RefuseRowsThatDoNotFit) {
  EXPECT_TRUE(refuses([] { Report{.rows = {{.name = "a", .cells = {1.0}}}}.html(); }, kInvalid, "1 cells for 0"));
  EXPECT_TRUE(refuses([] { Report{.rows = {{.name = "a", .inputs = {1}}}}.html(); }, kInvalid, "fed by row 1"));
}

TEST(Reports, TakeAnyBytesAsText) {
  EXPECT_EQ(printable_text("\xC3\xA9\xF0\x9F\x98\x80\t"), "\xC3\xA9\xF0\x9F\x98\x80\t");
  // A control, an overlong form, a surrogate and a character that is cut short.
  for (const std::string bytes : {"\x1B", "\xC0\x80", "\xED\xA0\x80", "\xE2\x82"}) {
    EXPECT_EQ(printable_text(bytes), join(std::vector<std::string>(bytes.size(), "\xEF\xBF\xBD"), ""));
  }
}

}  // namespace
}  // namespace brink::testing
