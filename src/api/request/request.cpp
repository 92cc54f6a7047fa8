#include "brink/request.h"
#include "base/errors.h"

#include <algorithm>
#include <array>

#include "api/compiled_model_impl.h"
#include "api/in_file.h"
#include "api/request/state_file.h"
#include "api/request/worker.h"
#include "api/request_access.h"
#include "base/limits.h"
#include "base/threads/cancellation.h"
#include "execute/counters/profile.h"
#include "execute/state_store.h"
#include "ops/random/generator.h"

namespace brink {

class Request::Impl {
 public:
  explicit Impl(std::shared_ptr<const CompiledModel::Impl> compiled)
      : model(std::move(compiled)),
        state(model->states),
        profile(model->source_flow ? std::make_unique<Profile>() : nullptr),
        random(model->seed),
        inputs_(model->ports.inputs.size()),
        arguments_(refs_to(inputs_)),
        outputs_(model->ports.outputs.size()),
        runner_(model->executable->instantiate({&state, profile.get(), nullptr, arena})) {
    // Room for any shape: the outputs are taken once the state has moved on, and then nothing may fail.
    for (Tensor& output : outputs_) output = Tensor(ElementType::f32, Ints(limits::kRank));
  }

  /// Calls `action` unless an inference is running. Errors name the model's file.
  template <class Action>
  decltype(auto) when_idle(const Action& action) const {
    return in_file(model->path, [&] {
      if (worker && worker->is_busy()) throw InvalidArgument("the request is still running\n  hint: call wait() first");
      return action();
    });
  }

  void set_input(size_t index, const Tensor& tensor) {
    const auto& ports = model->ports.inputs;
    if (index >= ports.size()) throw InvalidArgument("there is no input {}: the model has {}", index, ports.size());
    if (!fits(tensor, ports[index])) {
      throw InvalidArgument("input '{}' must be {}, but is given {}", ports[index].name, ports[index], tensor);
    }
    inputs_[index] = tensor;
  }

  void clear_inputs() { std::ranges::fill(inputs_, Tensor()); }

  void infer() {
    const CancellationScope scope(&is_cancelled);
    has_outputs_ = false;
    for (Tensor& output : outputs_) release(output);  // Those that the caller does not hold are free to be reused.
    require_inputs();
    if (profile) profile->count_inference();
    const TensorRefs results = random.during([&] { return run(); });
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = *results[i];
    has_outputs_ = true;
  }

  const std::vector<Tensor>& outputs() const {
    if (!has_outputs_) throw InvalidArgument("there are no outputs: the request has not run, or its last run failed");
    return outputs_;
  }

  void observe(Observer* observer) {
    observer_ = observer;
    replace_runner();
  }

  void release_memory() {
    arena->release();
    replace_runner();
    arena->release();  // A model with fixed shapes takes its arena at once.
  }

  void replace_runner() {
    state.fetch_all();  // The runner that goes may hold it.
    runner_ =
        model->executable->instantiate({&state, observer_ == nullptr ? profile.get() : nullptr, observer_, arena});
  }

  size_t state_index(std::string_view name) const { return index_of(model->ports.states, name, "state"); }

  /// The states that inferences append to. There is at least one.
  std::vector<size_t> appended_states() const {
    std::vector<size_t> indices;
    for (size_t index = 0; index < model->states.size(); ++index) {
      const auto& growth = model->states[index].growth;
      if (growth && growth->is_appended) indices.push_back(index);
    }
    if (indices.empty())
      throw InvalidArgument("no state of the model grows\n  hint: pair its caches with {}", Remedy::state);
    return indices;
  }

  Profile& required_profile() const {
    if (!profile) throw InvalidArgument("there are no counters\n  hint: compile with {}", Remedy::counters);
    return *profile;
  }

  std::shared_ptr<const CompiledModel::Impl> model;
  StateStore state;
  std::unique_ptr<Profile> profile;
  ops::RandomGenerator random;
  std::shared_ptr<Arena> arena = std::make_shared<Arena>();
  std::atomic<bool> is_cancelled = false;
  /// Made by the first start().
  std::unique_ptr<Worker> worker;

 private:
  void require_inputs() const {
    std::vector<std::string> missing;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i]) missing.push_back(format("'{}' ({})", model->ports.inputs[i].name, model->ports.inputs[i]));
    }
    if (missing.empty()) return;
    throw InvalidArgument("no value was given for the input{} {}", missing.size() > 1 ? "s" : "", join(missing, ", "));
  }

  TensorRefs run() {
    try {
      return runner_->run(arguments_);
    } catch (const Error& error) {
      // Where the model leaves sizes open, a node that does not fit is the fault of the sizes that were given.
      std::vector<std::string> given;
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const TensorInfo& port = model->ports.inputs[i];
        if (!port.static_shape()) given.push_back(format("'{}' as {}", port.name, inputs_[i]));
      }
      const auto grows =
          std::ranges::find_if(model->states, [](const StateSpec& spec) { return spec.growth.has_value(); });
      if (grows != model->states.end())
        given.push_back(
            format("state '{}' as {}", grows->name, state.in_place(grows - model->states.begin()).tensor()));
      if (given.empty() || error.kind() != Error::Kind::invalid_model) throw;
      throw InvalidArgument("cannot run on {}: {}", join(given, ", "), error);
    }
  }

  std::vector<Tensor> inputs_;
  std::vector<const Tensor*> arguments_;
  std::vector<Tensor> outputs_;
  bool has_outputs_ = false;
  Observer* observer_ = nullptr;
  std::unique_ptr<Runner> runner_;
};

namespace {

/// The saved values in the order of `states`, if they are exactly those.
std::vector<Tensor> matched(const std::vector<NamedTensor>& saved, std::span<const TensorInfo> states) {
  constexpr std::string_view kHint = "\n  hint: load it into the model that saved it, with the same options";
  std::vector<Tensor> values;
  for (const TensorInfo& state : states) {
    const auto found = std::find_if(saved.begin(), saved.end(), [&](const auto& s) { return s.name == state.name; });
    if (found == saved.end()) throw InvalidArgument("the file lacks the state '{}'{}", state.name, kHint);
    if (!fits(found->value, state)) {
      throw InvalidArgument("state '{}' must be {}, but the file has {}{}", state.name, state, found->value, kHint);
    }
    values.push_back(found->value);
  }
  if (saved.size() != states.size()) {
    throw InvalidArgument("the file has {} states, but the model has {}{}", saved.size(), states.size(), kHint);
  }
  return values;
}

}  // namespace

Request CompiledModel::create_request() const {
  return in_file(impl_->path, [&] { return Request(std::make_unique<Request::Impl>(impl_)); });
}

void RequestAccess::observe(Request& request, Observer* observer) {
  request.impl_->when_idle([&] { request.impl_->observe(observer); });
}

void RequestAccess::empty_growing_states(Request& request) {
  StateStore& state = request.impl_->state;
  request.impl_->when_idle([&] {
    for (size_t index = 0; index < state.specs().size(); ++index) {
      if (state.specs()[index].growth) state.reset(index);
    }
  });
}

Request::Request(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Request::Request(Request&& other) noexcept = default;

Request& Request::operator=(Request&& other) noexcept {
  if (this == &other) return *this;
  if (impl_ && impl_->worker) impl_->worker->stop();
  impl_ = std::move(other.impl_);
  return *this;
}

Request::~Request() {
  // A callback may still use the request, so it has to end while the request is whole.
  if (impl_ && impl_->worker) impl_->worker->stop();
}

void Request::set_input(std::string_view name, const Tensor& tensor) {
  impl_->when_idle([&] { impl_->set_input(index_of(impl_->model->ports.inputs, name, "input"), tensor); });
}

void Request::set_input(size_t index, const Tensor& tensor) {
  impl_->when_idle([&] { impl_->set_input(index, tensor); });
}

void Request::clear_inputs() {
  impl_->when_idle([&] { impl_->clear_inputs(); });
}

void Request::infer() {
  impl_->when_idle([&] {
    impl_->is_cancelled.store(false, std::memory_order_relaxed);
    impl_->infer();
  });
}

void Request::set_seed(std::uint64_t seed) {
  impl_->when_idle([&] { impl_->random = ops::RandomGenerator(seed); });
}

const std::vector<Tensor>& Request::outputs() const {
  return *impl_->when_idle([&] { return &impl_->outputs(); });
}

const Tensor& Request::output(std::string_view name) const {
  return output(impl_->when_idle([&] { return index_of(impl_->model->ports.outputs, name, "output"); }));
}

const Tensor& Request::output(size_t index) const {
  const std::vector<Tensor>& all = outputs();
  if (index < all.size()) return all[index];
  throw InvalidArgument("{}: there is no output {}: the model has {}", impl_->model->path, index, all.size());
}

void Request::start(std::function<void(std::exception_ptr)> on_done) {
  impl_->when_idle([&, impl = impl_.get()] {
    if (!impl->worker || impl->worker->is_inherited()) {
      impl->worker = std::make_unique<Worker>([impl] { in_file(impl->model->path, [&] { impl->infer(); }); });
    }
    impl->is_cancelled = false;
    impl->worker->start(std::move(on_done));
  });
}

void Request::wait() {
  if (impl_->worker) impl_->worker->wait(std::nullopt);
}

bool Request::wait_for(std::chrono::nanoseconds timeout) { return !impl_->worker || impl_->worker->wait(timeout); }

void Request::cancel() { impl_->is_cancelled = true; }

Tensor Request::state(std::string_view name) const {
  return impl_->when_idle([&] { return impl_->state.get(impl_->state_index(name)); });
}

void Request::set_state(std::string_view name, const Tensor& value) {
  impl_->when_idle([&] { impl_->state.set(impl_->state_index(name), value.clone()); });
}

void Request::reset_state(std::string_view name) {
  impl_->when_idle([&] { impl_->state.reset(impl_->state_index(name)); });
}

void Request::reset_state() {
  impl_->when_idle([&] {
    for (size_t i = 0; i < impl_->model->states.size(); ++i) impl_->state.reset(i);
  });
}

int64_t Request::state_length(std::string_view name) const {
  return impl_->when_idle([&] { return impl_->state.length(impl_->state_index(name)); });
}

int64_t Request::state_length() const {
  return impl_->when_idle([&] {
    int64_t longest = 0;
    for (const size_t index : impl_->appended_states()) longest = std::max(longest, impl_->state.length(index));
    return longest;
  });
}

void Request::truncate_state(std::string_view name, int64_t length) {
  impl_->when_idle([&] { impl_->state.truncate(std::array{impl_->state_index(name)}, length); });
}

void Request::truncate_state(int64_t length) {
  impl_->when_idle([&] { impl_->state.truncate(impl_->appended_states(), length); });
}

void Request::copy_state_from(const Request& source) {
  source.impl_->when_idle([] {});
  impl_->when_idle([&] { impl_->state.copy_from(source.impl_->state); });
}

void Request::save_state(const std::string& path) const {
  std::vector<NamedTensor> states;
  impl_->when_idle([&] {
    for (const StateSpec& state : impl_->model->states) states.push_back({state.name, impl_->state.get(states.size())});
  });
  in_file(path, [&] { write_state_file(path, states); });
}

void Request::load_state(const std::string& path) {
  const auto values = in_file(
      path, [&] { return matched(migrated(read_state_file(path), impl_->model->states), impl_->model->ports.states); });
  impl_->when_idle([&] {
    for (size_t i = 0; i < values.size(); ++i) impl_->state.require_fit(i, values[i]);
    for (size_t i = 0; i < values.size(); ++i) impl_->state.set(i, values[i]);
  });
}

std::vector<Counter> Request::counters() const {
  return impl_->when_idle([&] { return impl_->required_profile().report(*impl_->model->source_flow); });
}

std::vector<double> Request::last_step_times() const {
  return impl_->when_idle([&] { return impl_->required_profile().last_times(); });
}

void Request::release_memory() {
  impl_->when_idle([&] { impl_->release_memory(); });
}

void Request::reset_counters() {
  impl_->when_idle([&] { impl_->required_profile().reset(); });
}

}  // namespace brink
