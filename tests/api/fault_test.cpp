// Whatever fails, earlier files stay whole and the request stays usable.
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "api/allocations.h"
#include "api/models.h"
#include "base/files/mapped_file.h"
#include "base/text.h"

namespace brink::testing {
namespace {

/// Calls `attempt` once for each allocation that it makes, with that one failing, and `check` after each. `check` is
/// told whether the attempt threw. Returns how many did.
int fail_each_allocation(const std::function<void()>& attempt, const std::function<void(bool)>& check) {
  int failures = 0;
  bool has_more = true;
  for (int64_t granted = 0; has_more && !::testing::Test::HasFailure(); ++granted) {
    SCOPED_TRACE(granted);
    bool threw = true;
    try {
      has_more = with_failing_allocation(granted, attempt);
      threw = false;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("not enough memory"), std::string::npos) << error.what();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): there was no memory for a message either.
    }
    failures += threw ? 1 : 0;
    check(threw);
  }
  return failures;
}

/// While it lives, writing to a file fails.
class FullDisk {
 public:
  FullDisk() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &limit_);
    const rlimit one_byte{1, limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &one_byte);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &limit_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit limit_{};
};

/// Two states: total += x[at], and doubled += 2 * x[at].
Graph two_totals() {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::symbol("length")}});
  const ValueId term = ops::gather(b, x, graph.add_input("at", {ElementType::i64, {1}}));
  for (const auto& [name, added] : {std::pair{"total", term}, {"doubled", ops::add(b, term, term)}}) {
    const ValueId state = graph.add_state(name, floats({1}, {0}));
    const ValueId next = ops::add(b, state, added);
    graph.write_state(state, next);
    graph.add_output(format("next_{}", name), next);
  }
  return graph;
}

class Faults : public OnEachDevice {
 protected:
  Faults() { std::filesystem::create_directory(folder_); }
  ~Faults() override { std::filesystem::remove_all(folder_); }

  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> contents;
    for (const auto& file : std::filesystem::directory_iterator(folder_))
      contents[file.path()] = MappedFile::open(file.path()).bytes();
    return contents;
  }

  static void feed(Request& request, int64_t length) {
    request.set_input(0, filled(ElementType::f32, {length}, 1));
    request.set_input(1, position(0));
  }
  /// Both states have counted to `count`, and go on from there.
  static void expect_count(Request& request, double count) {
    EXPECT_EQ(real_at(request.state("total"), 0), count);
    EXPECT_EQ(real_at(request.state("doubled"), 0), 2 * count);
    feed(request, 2);
    request.infer();
    EXPECT_EQ(real_at(request.output(0), 0), count + 1);
    EXPECT_EQ(real_at(request.output(1), 0), 2 * count + 2);
  }

  std::string folder_ = scratch_path("faults");
};

TEST_P(Faults, AnInferenceWithoutMemoryLeavesTheStateAsItWas) {
  for (const int earlier : {0, 1}) {
    std::optional<Request> request;
    const auto begin = [&] {
      request = request_for(two_totals(), {.threads = 1, .counters = earlier == 1});
      feed(*request, 1);
      if (earlier == 1) request->infer();
      feed(*request, 2);  // Another shape, so it has to be planned.
    };
    begin();
    const auto check = [&](bool threw) {
      expect_count(*request, earlier + (threw ? 0 : 1));
      begin();
    };
    EXPECT_GT(fail_each_allocation([&] { request->infer(); }, check), 10);
  }
}

TEST_P(Faults, StateIsLoadedWholeOrNotAtAll) {
  const std::string path = folder_ + "/state";
  Request request = request_for(two_totals());
  expect_count(request, 0);
  request.save_state(path);
  const auto check = [&](bool threw) {
    expect_count(request, threw ? 0 : 1);
    request.reset_state();
  };
  request.reset_state();
  EXPECT_GT(fail_each_allocation([&] { request.load_state(path); }, check), 5);
}

TEST_P(Faults, AModelCanBeReadAndCompiledAgain) {
  for (const std::string& path : {folder_ + "/model.onnx", folder_ + "/model.xml"}) {
    model_of(scaling({2}, 3)).save(path);
    std::optional<Request> request;
    const auto load = [&] { request = Model::read(path).compile(GetParam(), {.threads = 2}).create_request(); };
    const auto check = [&](bool threw) {
      if (threw) return;
      EXPECT_EQ(real_at(run(*request, {floats({2}, {1, 2})}), 1), 6);
    };
    EXPECT_GT(fail_each_allocation(load, check), 100);
  }
}

TEST_P(Faults, AWriteThatFailsLeavesEarlierFilesWhole) {
  Request request = request_for(two_totals());
  const Model model = model_of(scaling({2}, 5));
  const std::function<void()> writes[] = {[&] { model.save(folder_ + "/model.onnx"); },
                                          [&] { model.save(folder_ + "/model.xml"); },
                                          [&] { request.save_state(folder_ + "/state"); }};
  const auto write_earlier_files = [&] {
    for (const char* name : {"/model.onnx", "/model.xml"}) model_of(scaling({2}, 3)).save(folder_ + name);
    request_for(accumulator(1)).save_state(folder_ + "/state");
  };
  write_earlier_files();
  const auto earlier = files();
  for (const auto& write : writes) {
    const auto without_space = [&] {
      const FullDisk full;
      write();
    };
    EXPECT_TRUE(refuses(without_space, Error::Kind::io, "cannot be written"));
    EXPECT_EQ(files(), earlier);
    const auto check = [&](bool threw) {
      EXPECT_EQ(files() == earlier, threw);
      if (!threw) write_earlier_files();
    };
    EXPECT_GT(fail_each_allocation(write, check), 3);
  }
  expect_count(request, 0);
}

TEST_P(Faults, AnExtensionThatFailsLeavesTheStateAsItWas) {
  constexpr std::string_view kText = R"(<net version="11"><layers>
    <layer id="0" name="x" type="Parameter" version="opset1"><data shape="1" element_type="f32"/>
      <output><port id="0" names="x"/></output></layer>
    <layer id="1" name="total" type="Parameter" version="opset1"><data shape="1" element_type="f32"/>
      <output><port id="0" names="total"/></output></layer>
    <layer id="2" name="add" type="Add" version="opset1"><input><port id="0"/><port id="1"/></input>
      <output><port id="2" names="next"/></output></layer>
    <layer id="3" name="node" type="Moody" version="mine"><input><port id="0"/></input>
      <output><port id="1" precision="FP32" names="y"/></output></layer>
    <layer id="4" name="result" type="Result" version="opset1"><input><port id="0"/></input></layer>
    </layers><edges><edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
    <edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
    <edge from-layer="2" from-port="2" to-layer="3" to-port="0"/>
    <edge from-layer="3" from-port="1" to-layer="4" to-port="0"/></edges></net>)";
  bool fails = false;
  ReadOptions options;
  options.extensions.add({.type = "Moody", .compute = [&](const CustomNode&, std::span<const Tensor> inputs) {
                            if (fails) throw std::runtime_error("not now");
                            return std::vector{inputs[0].clone()};
                          }});
  Request request = Model::read(std::as_bytes(std::span(kText)), "moody.xml", options)
                        .with_state({{"total", "next"}})
                        .compile(GetParam())
                        .create_request();
  EXPECT_EQ(real_at(run(request, {floats({1}, {2})}), 0), 2);
  fails = true;
  EXPECT_THROW(request.infer(), Error);
  fails = false;
  EXPECT_EQ(real_at(run(request, {floats({1}, {3})}), 0), 5);
}

INSTANTIATE_TEST_SUITE_P(Devices, Faults, kEachDevice);

}  // namespace
}  // namespace brink::testing
