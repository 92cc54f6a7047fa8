#include "api/models.h"
#include "base/files/mapped_file.h"
#include "base/files/output_file.h"

namespace brink::testing {
namespace {

/// Version 1 of the file, written from docs/state.md without brink. Every later brink has to load it.
constexpr std::string_view kVersion1 =
    "4252494e4b535441"                  // magic
    "0100000000000000"                  // version
    "0100000000000000"                  // count
    "0500000000000000746f74616c"        // name
    "0300000000000000663332"            // type
    "01000000000000000100000000000000"  // rank and size
    "04000000000000000000a441"          // 20.5
    "0da26e278067eb9e";                 // checksum

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2)
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(i, 2)), {}, 16));
  return bytes;
}

class States : public OnEachDevice {
 protected:
  ~States() override { unlink(path_.c_str()); }

  /// Adds `value` to the total, and returns the total.
  static double add(Request& request, float value) {
    return real_at(run(request, {floats({1}, {value}), position(0)}), 0) / 2;
  }
  void write(std::string_view bytes) const {
    OutputFile file(path_);
    file.write(bytes);
    file.commit();
  }

  const std::string path_ = scratch_path("total.state");
  Request request_ = request_for(accumulator(1));
};
INSTANTIATE_TEST_SUITE_P(Devices, States, kEachDevice);

TEST_P(States, BelongToOneRequest) {
  const CompiledModel compiled = model_of(accumulator(1)).compile(GetParam());
  EXPECT_EQ(compiled.states().at(0).name, "total");
  EXPECT_EQ(to_string(compiled.states().at(0)), "f32[1]");
  Request first = compiled.create_request();
  Request second = compiled.create_request();
  EXPECT_EQ(add(first, 1), 1);
  EXPECT_EQ(add(second, 10), 10);
  EXPECT_EQ(add(first, 2), 3);
}

TEST_P(States, AreCopiedInAndOut) {
  Tensor value = floats({1}, {5});
  request_.set_state("total", value);
  value.values<float>()[0] = 99;
  request_.state("total").values<float>()[0] = 99;
  EXPECT_EQ(add(request_, 1), 6);
  const Tensor snapshot = request_.state("total");
  EXPECT_EQ(add(request_, 1), 7);
  request_.set_state("total", snapshot);
  EXPECT_EQ(add(request_, 2), 8);
}

TEST_P(States, AreResetByNameOrAllAtOnce) {
  Graph graph = accumulator(1);
  Builder b(graph);
  const ValueId steps = graph.add_state("steps", integer_list({100}));
  graph.write_state(steps, ops::add(b, steps, ops::integers(b, {1})));
  Request request = request_for(graph);
  add(request, 5);
  request.reset_state("total");
  EXPECT_EQ(add(request, 2), 2);
  EXPECT_TRUE(identical(request.state("steps"), integer_list({102})));
  request.reset_state();
  EXPECT_TRUE(identical(request.state("steps"), integer_list({100})));
  EXPECT_EQ(add(request, 3), 3);
}

TEST_P(States, RefuseWrongNamesAndShapes) {
  EXPECT_TRUE(refuses([&] { request_.state("totl"); }, kInvalid, "did you mean 'total'"));
  EXPECT_TRUE(refuses([&] { request_.set_state("total", floats({2}, {1, 2})); }, kInvalid,
                      "sample.onnx: state 'total' must be f32[1], but is given f32[2]"));
}

TEST_P(States, AreUntouchedByAFailedInference) {
  add(request_, 4);
  EXPECT_THROW(run(request_, {floats({1}, {1}), position(7)}), Error);
  EXPECT_TRUE(refuses([&] { request_.output(0); }, kInvalid, "its last run failed"));
  EXPECT_EQ(add(request_, 1), 5);
}

TEST_P(States, AreSavedAndLoadedAsVersion1) {
  add(request_, 20.5);
  request_.save_state(path_);
  EXPECT_EQ(MappedFile::open(path_).bytes(), from_hex(kVersion1));

  write(from_hex(kVersion1));
  Request other = request_for(accumulator(1));
  other.load_state(path_);
  EXPECT_EQ(add(other, 1), 21.5);
}

TEST_P(States, OfAFileWithoutBrinksOwnCountersGetThem) {
  const auto counter = [](std::int32_t count) { return Tensor::of<std::int32_t>({1}, {count}); };
  Graph graph = scaling({1}, 2);
  graph.add_state("total", floats({1}, {0}));
  for (const char* name : {"brink.step", "x.filler"}) graph.add_state(name, counter(0));
  graph.add_state("scan/sum/variable_2", counter(7));
  Request later = request_for(graph);
  later.set_state("scan/sum/variable_2", counter(99));
  write(from_hex(kVersion1));
  later.load_state(path_);
  EXPECT_TRUE(close(later.state("total"), floats({1}, {20.5}), 0));
  EXPECT_TRUE(close(later.state("brink.step"), counter(1 << 23), 0));
  EXPECT_TRUE(close(later.state("x.filler"), counter(0), 0));
  EXPECT_TRUE(close(later.state("scan/sum/variable_2"), counter(7), 0));

  graph.add_state("users_own", counter(0));
  EXPECT_TRUE(refuses([&] { request_for(graph).load_state(path_); }, kInvalid, "lacks the state 'users_own'"));
}

TEST_P(States, AreUntouchedByADamagedFile) {
  add(request_, 3);
  const std::string good = from_hex(kVersion1);
  for (size_t i = 0; i < good.size(); ++i) {
    std::string flipped = good;
    flipped[i] ^= 4;
    for (const std::string& bytes : {flipped, good.substr(0, i)}) {
      write(bytes);
      const bool other_version = bytes.size() == good.size() && i >= 8 && i < 16;
      EXPECT_TRUE(
          refuses([&] { request_.load_state(path_); }, other_version ? Error::Kind::unsupported : kInvalid, path_));
    }
  }
  EXPECT_EQ(add(request_, 1), 4);
}

TEST_P(States, RefuseTheFileOfAnotherModel) {
  const auto save_with = [&](const std::map<std::string, Tensor>& states) {
    Graph graph = scaling({1}, 2);
    for (const auto& [name, initial] : states) graph.add_state(name, initial);
    request_for(graph).save_state(path_);
  };
  const auto load = [&] { request_.load_state(path_); };
  save_with({{"other", floats({1}, {1})}});
  EXPECT_TRUE(refuses(load, kInvalid, "lacks the state 'total'"));
  save_with({{"total", integer_list({1})}});
  EXPECT_TRUE(refuses(load, kInvalid, "must be f32[1], but the file has i64[1]"));
  save_with({{"total", floats({1}, {1})}, {"other", floats({1}, {1})}});
  EXPECT_TRUE(refuses(load, kInvalid, "has 2 states"));
  EXPECT_EQ(add(request_, 2), 2);
}

}  // namespace
}  // namespace brink::testing
