#include <atomic>
#include <cstdio>
#include <future>
#include <thread>

#include "api/allocations.h"
#include "api/models.h"
#include "ops/layers/matmul.h"

namespace brink::testing {
namespace {

using namespace std::chrono_literals;

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

int64_t resident_bytes() {
  long pages = 0;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen("/proc/self/statm", "r"), std::fclose);
  EXPECT_EQ(std::fscanf(file.get(), "%*d %ld", &pages), 1);
  return pages * sysconf(_SC_PAGESIZE);
}

/// h = (h + x) * P, where P moves each element one place up: a megabyte of weights, and results that are exact.
constexpr int64_t kWidth = 512;
Graph rotator() {
  Tensor rotation(ElementType::f32, {kWidth, kWidth});
  for (int64_t i = 0; i < kWidth; ++i) rotation.values<float>()[i * kWidth + (i + 1) % kWidth] = 1;
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {1, kWidth}});
  const ValueId h = graph.add_state("h", Tensor(ElementType::f32, {1, kWidth}));
  const ValueId next = b.emit(ops::MatMul{}, {ops::add(b, h, x), b.constant(rotation)});
  graph.write_state(h, next);
  graph.add_output("y", next);
  return graph;
}

TEST(Threads, AThousandRequestsEachGiveTheirOwnSequence) {
  constexpr int kRequests = 1000;
  constexpr int kThreads = 4;
  constexpr int kSteps = 3;
  const CompiledModel compiled = model_of(rotator()).compile("CPU", {.threads = 2});
  on_threads(kThreads, [&](int thread) {
    std::vector<Request> requests;
    for (int i = 0; i < kRequests / kThreads; ++i) requests.push_back(compiled.create_request());
    const auto value = [&](size_t request, int step) {
      return static_cast<float>((request * kThreads + thread) * 10 + step);
    };
    Tensor x(ElementType::f32, {1, kWidth});
    for (int step = 0; step < kSteps; ++step) {
      for (size_t i = 0; i < requests.size(); ++i) {
        x.values<float>()[0] = value(i, step);
        const Tensor y = run(requests[i], {x});
        for (int age = 0; age <= step; ++age) ASSERT_EQ(y.values<float>()[1 + age], value(i, step - age));
      }
    }
  });
}

TEST(Threads, ShareAndEvictPlans) {
  for (const char* device : {"CPU", "REFERENCE"}) {
    const CompiledModel compiled = model_of(branching({Dim::unknown()})).compile(device, {.counters = true});
    on_threads(4, [&](int thread) {
      Request request = compiled.create_request();
      Random random(thread);
      for (int step = 0; step < 100; ++step) {
        const Ints shape{random.integer(1, 50)};
        const bool which = random.chance(0.5);
        const Tensor y = run(request, {filled(ElementType::f32, shape, step), flag(which)});
        ASSERT_TRUE(close(y, filled(ElementType::f32, shape, 1 - (which ? 2 : 3) * step)));
      }
    });
  }
}

TEST(Threads, AnOutputCanBeReadElsewhereWhileTheRequestRunsOn) {
  Request request = model_of(scaling({64}, 2)).compile().create_request();
  std::vector<std::future<double>> readers;
  for (int step = 0; step < 50; ++step) {
    Tensor y = run(request, {filled(ElementType::f32, {64}, step)});
    readers.push_back(std::async(std::launch::async,
                                 [held = std::move(y)]() mutable { return real_at(Tensor(std::move(held)), 63); }));
  }
  for (int step = 0; step < 50; ++step) EXPECT_EQ(readers[step].get(), 2 * step);
}

TEST(Memory, ARequestCostsNoCopyOfTheWeights) {
  const CompiledModel compiled = model_of(rotator()).compile("CPU", {.threads = 1});
  const Tensor x(ElementType::f32, {1, kWidth});
  std::vector<Request> requests;
  const int64_t before = resident_bytes();
  for (int i = 0; i < 1000; ++i) run(requests.emplace_back(compiled.create_request()), {x});
  EXPECT_LT((resident_bytes() - before) / 1000, kWidth * kWidth * sizeof(float) / 10);
}

TEST(Memory, IsFlatOverAMillionSteps) {
  Request request = model_of(accumulator(1)).compile().create_request();
  run(request, {floats({1}, {1}), position(0)});
  const int64_t before = resident_bytes();
  const auto steps = [&] {
    for (int step = 1; step < 1'000'000; ++step) request.infer();
  };
  EXPECT_EQ(allocations_in(steps), 0);
  EXPECT_LT(resident_bytes() - before, 1 << 19);  // Less than a byte a step.
  EXPECT_TRUE(close(request.state("total"), floats({1}, {1e6}), 0));
}

class Async : public ::testing::Test {
 protected:
  Async() {
    request_.set_input("x", floats({1}, {1}));
    request_.set_input("at", position(0));
  }

  Request request_ = model_of(accumulator(1)).compile().create_request();
};

TEST_F(Async, GivesWhatInferDoes) {
  EXPECT_TRUE(request_.wait_for(0s));
  for (int step = 1; step <= 100; ++step) {
    request_.start();
    request_.wait();
    ASSERT_EQ(real_at(request_.output(0), 0), 2 * step);
  }
}

TEST_F(Async, HandsAFailureToTheCallbackAndToWait) {
  request_.set_input("at", position(5));
  std::exception_ptr seen;
  request_.start([&](const std::exception_ptr& error) { seen = error; });
  EXPECT_THROW(request_.wait(), Error);
  EXPECT_TRUE(seen);
  EXPECT_NO_THROW(request_.wait());

  request_.set_input("at", position(0));
  request_.start([&](const std::exception_ptr&) { request_.wait(); });
  EXPECT_TRUE(refuses([&] { request_.wait(); }, kInvalid, "callback cannot wait"));
}

TEST_F(Async, RefusesOtherCallsWhileRunning) {
  std::promise<void> restarted;
  std::promise<void> go_on;
  request_.start([&](const std::exception_ptr&) {
    request_.start();
    restarted.set_value();
    go_on.get_future().wait();
  });
  restarted.get_future().wait();
  EXPECT_FALSE(request_.wait_for(1ms));
  EXPECT_TRUE(refuses([&] { request_.infer(); }, kInvalid, "still running"));
  EXPECT_TRUE(refuses([&] { request_.output(0); }, kInvalid, "still running"));
  EXPECT_TRUE(refuses([&] { request_.reset_state(); }, kInvalid, "still running"));
  go_on.set_value();
  EXPECT_TRUE(request_.wait_for(std::chrono::nanoseconds::max()));
  EXPECT_EQ(real_at(request_.output(0), 0), 4);
}

TEST_F(Async, EndsACallbackThatRestartsForEverWhenTheRequestGoes) {
  std::atomic<int> steps = 0;
  std::function<void(std::exception_ptr)> again;
  {
    Request request = std::move(request_);
    again = [&](const std::exception_ptr&) {
      EXPECT_EQ(real_at(request.output(0), 0), 2 * ++steps);
      request.start(again);
    };
    request.start(again);
    while (steps < 10) std::this_thread::yield();
  }
  EXPECT_GE(steps, 10);
}

/// As set_value_at_thread_exit(), whose signal ThreadSanitizer cannot see.
struct LastWord {
  std::promise<double> promise;
  double value;

  ~LastWord() { promise.set_value(value); }
};

TEST_F(Async, LetsACallbackDestroyItsRequest) {
  auto request = std::make_unique<Request>(std::move(request_));
  std::promise<void> started;
  std::promise<double> result;
  std::future<double> answer = result.get_future();
  request->start([&, ready = started.get_future().share()](const std::exception_ptr&) {
    ready.wait();
    const double y = real_at(request->output(0), 0);
    request.reset();
    thread_local LastWord last{std::move(result), y};
  });
  started.set_value();
  EXPECT_EQ(answer.get(), 2);
}

}  // namespace
}  // namespace brink::testing
