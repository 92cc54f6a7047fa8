// Needs onnxruntime in the python3 on PATH, as `make test` has it.
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "api/models.h"
#include "formats/common/encoding/encoder.h"

namespace brink::testing {
namespace {

namespace fs = std::filesystem;
using formats::Encoder;

/// y = the inverse of the 2 by 2 matrix x, by an operator that only ONNX Runtime has.
std::string inverse_model() {
  const Encoder two = Encoder().integer(1, 2);
  const Encoder type =
      Encoder().message(1, Encoder().integer(1, 1).message(2, Encoder().message(1, two).message(1, two)));
  Encoder graph;
  graph.message(1, Encoder().text(1, "x").text(2, "y").text(3, "solve").text(4, "Inverse").text(7, "com.microsoft"));
  graph.message(11, Encoder().text(1, "x").message(2, type)).message(12, Encoder().text(1, "y"));
  Encoder model;
  model.integer(1, 9).message(7, graph).message(8, Encoder().integer(2, 17));
  return model.message(8, Encoder().text(1, "com.microsoft").integer(2, 1)).bytes();
}

std::vector<pid_t> child_processes() {
  std::vector<pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    siginfo_t info{};
    if (waitid(P_PID, std::stoi(name), &info, WEXITED | WNOHANG | WNOWAIT) == 0) children.push_back(std::stoi(name));
  }
  return children;
}

/// Whether it inverts diag(k, 2), for a power of two.
bool inverts(Request& request, float k) {
  const Tensor y = run(request, {Tensor::of<float>({2, 2}, {k, 0, 0, 2})});
  return std::ranges::equal(y.values<float>(), std::vector<float>{1 / k, 0, 0, 0.5F});
}

class Offload : public ::testing::Test {
 protected:
  Offload() {
    fs::create_directory(folder_);
    fs::current_path(folder_);
    std::ofstream("whitening.onnx", std::ios::binary) << inverse_model();
  }
  ~Offload() override {
    fs::current_path(earlier_);
    fs::remove_all(folder_);
    EXPECT_TRUE(child_processes().empty());
  }

  static CompiledModel compiled() {
    return Model::read("whitening.onnx", {.offload = {.nodes = {"auto"}}}).compile("CPU", {.threads = 1});
  }

 private:
  fs::path earlier_ = fs::current_path();
  fs::path folder_ = scratch_path("offload");
};

TEST_F(Offload, RunsTheManualsSnippet) {
  ::testing::internal::CaptureStdout();
  brink::ReadOptions options;
  options.offload.nodes = {"auto"};
  const brink::Model model = brink::Model::read("whitening.onnx", options);
  for (const brink::OffloadedPiece& piece : model.offloaded()) {
    std::cout << piece.framework << " runs " << piece.nodes.front().name << '\n';
  }
  brink::Request request = model.compile().create_request();
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "ONNX Runtime runs solve\n");
  EXPECT_TRUE(inverts(request, 4));
}

TEST_F(Offload, AStoredPieceNeedsPermission) {
  Model::read("whitening.onnx", {.offload = {.nodes = {"Inverse"}}}).save("stored.xml");
  const Model stored = Model::read("stored.xml");
  EXPECT_EQ(stored.offloaded().size(), 1);
  EXPECT_EQ(stored.ways_out().size(), 1);
  EXPECT_THROW(stored.compile(), Error);
  EXPECT_TRUE(child_processes().empty());
  Request request = Model::read("stored.xml", {.offload = {.nodes = {"auto"}}}).compile().create_request();
  EXPECT_TRUE(inverts(request, 8));
}

TEST_F(Offload, ThreadsShareOneProcessThatOutlivesTheOneThatStartedIt) {
  std::optional<CompiledModel> model;
  std::thread([&] { EXPECT_NO_THROW(model = compiled()); }).join();
  ASSERT_TRUE(model);
  std::vector<std::jthread> threads;
  for (const float k : {1.0F, 2.0F, 4.0F}) {
    threads.emplace_back([&model, k] {
      Request request = model->create_request();
      for (int i = 0; i < 50; ++i) EXPECT_TRUE(inverts(request, k));
    });
  }
  threads.clear();
  EXPECT_EQ(child_processes().size(), 1);
}

TEST_F(Offload, ACrashCostsOneInference) {
  Request request = compiled().create_request();
  kill(child_processes().at(0), SIGKILL);
  try {
    inverts(request, 4);
    ADD_FAILURE() << "the inference succeeded";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::io);
    EXPECT_NE(std::string(error.what()).find("node 'solve' (Inverse): the process of ONNX Runtime"), std::string::npos);
  }
  EXPECT_TRUE(inverts(request, 4));
}

TEST_F(Offload, CancellingEndsAStuckPiece) {
  Request request = compiled().create_request();
  request.set_input(0, Tensor::of<float>({2, 2}, {1, 0, 0, 1}));
  kill(child_processes().at(0), SIGSTOP);
  request.start();
  try {
    while (!request.wait_for(std::chrono::milliseconds(100))) request.cancel();
    ADD_FAILURE() << "the inference succeeded";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::cancelled);
  }
}

TEST_F(Offload, AForkGetsAProcessOfItsOwn) {
  Request request = compiled().create_request();
  const pid_t child = fork();
  if (child == 0) _exit(inverts(request, 8) && child_processes().size() == 1 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(inverts(request, 4));
}

}  // namespace
}  // namespace brink::testing
