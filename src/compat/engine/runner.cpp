#include "compat/engine/runner.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "compat/engine/errors.h"
#include "compat/engine/values.h"

namespace brink::compat {

Runner::Runner(std::shared_ptr<const LoadedNetwork> loaded)
    : loaded_(std::move(loaded)), request_(loaded_->model.create_request()) {
  for (const Side side : {Side::input, Side::output}) {
    for (const auto& port : loaded_->ports[side].nodes()) {
      const ov::PartialShape& shape = port->get_partial_shape();
      tensors_[side == Side::output].emplace_back(port->get_element_type(),
                                                  shape.rank().is_static() ? shape.get_min_shape() : ov::Shape{0});
    }
  }
  const std::vector<TensorInfo>& outputs = loaded_->model.outputs();
  for (const auto& port : loaded_->ports.outputs.nodes()) {
    sources_.push_back(std::ranges::find(outputs, port->get_name(), &TensorInfo::name) - outputs.begin());
  }
}

void Runner::require_idle() const {
  if (is_running_) throw ov::Busy("the request is busy\n  hint: wait for it, or create another");
}

const ov::Tensor& Runner::tensor(Side side, size_t index) const {
  require_idle();
  return tensors_[side == Side::output][index];
}

void Runner::set_tensor(Side side, size_t index, const ov::Tensor& tensor) {
  require_idle();
  const PortNode& port = loaded_->ports[side][index];
  // An output of open size takes the shape of each result.
  const bool fits = port.get_partial_shape().compatible(tensor.get_shape()) ||
                    (side == Side::output && port.get_partial_shape().is_dynamic());
  if (!fits || tensor.get_element_type() != port.get_element_type()) {
    throw InvalidArgument("the {} '{}' is {}{}, and cannot be {}", side, port.get_name(),
                          port.get_element_type().get_type_name(), port.get_partial_shape().to_string(),
                          TensorAccess::view(tensor));
  }
  tensors_[side == Side::output][index] = tensor;
}

void Runner::begin() {
  require_idle();
  for (const auto& [name, shown] : std::exchange(shown_states_, {})) {
    if (!identical(TensorAccess::view(shown), request_.state(name)))
      request_.set_state(name, TensorAccess::view(shown));
  }
  for (size_t i = 0; i < tensors_[0].size(); ++i) {
    request_.set_input(loaded_->ports.inputs[i].get_name(), TensorAccess::view(tensors_[0][i]));
  }
}

void Runner::finish() {
  for (size_t i = 0; i < sources_.size(); ++i) TensorAccess::assign(tensors_[1][i], request_.output(sources_[i]));
}

void Runner::infer() {
  begin();
  request_.infer();
  finish();
}

void Runner::start() {
  begin();
  is_running_ = true;
  try {
    request_.start([this](const std::exception_ptr& error) { end_in_background(error); });
  } catch (...) {
    is_running_ = false;
    throw;
  }
}

void Runner::end_in_background(const std::exception_ptr& error) {
  std::exception_ptr late_error;
  try {
    if (!error) finish();
  } catch (...) {
    late_error = std::current_exception();
  }
  callback_thread_ = std::this_thread::get_id();
  std::unique_lock lock(callback_mutex_);
  const std::shared_ptr<const Callback> callback = callback_;
  lock.unlock();
  is_running_ = false;
  // The callback may destroy the runner.
  if (callback) (*callback)(error ? error : late_error);
  if (late_error) std::rethrow_exception(late_error);
}

bool Runner::wait(std::optional<std::chrono::milliseconds> timeout) {
  if (callback_thread_ == std::this_thread::get_id() && !is_running_) return true;
  // More than this would overflow as nanoseconds.
  if (timeout) return request_.wait_for(std::min<std::chrono::milliseconds>(*timeout, std::chrono::years(100)));
  request_.wait();
  return true;
}

void Runner::set_callback(Callback callback) {
  auto replacement = callback ? std::make_shared<const Callback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(callback_mutex_);
  callback_.swap(replacement);
}

Tensor Runner::state(const std::string& name) const {
  require_idle();
  return request_.state(name);
}

ov::Tensor Runner::shown_state(const std::string& name) {
  require_idle();
  if (!shown_states_.contains(name)) shown_states_[name] = TensorAccess::adopt(state(name));
  return shown_states_[name];
}

void Runner::set_state(const std::string& name, const Tensor& value) {
  require_idle();
  request_.set_state(name, value);
  shown_states_.erase(name);
}

void Runner::reset_state(const std::string& name) {
  require_idle();
  request_.reset_state(name);
  shown_states_.erase(name);
}

std::vector<ov::ProfilingInfo> Runner::counters() const {
  require_idle();
  if (!loaded_->has_counters) {
    print_notice("there are no counters: load the model with PERF_COUNT set to YES");
    return {};
  }
  std::vector<ov::ProfilingInfo> infos;
  for (const Counter& counter : request_.counters()) {
    using enum ov::ProfilingInfo::Status;
    const bool has_run = counter.status == Counter::Status::executed;
    const std::chrono::microseconds time(std::llround(counter.time_us));
    infos.push_back(
        {has_run ? EXECUTED : OPTIMIZED_OUT, time, counter.device.starts_with("GPU") ? 0 * time : time, counter.name,
         has_run && counter.precision ? format("{}_{}", counter.kernel, *counter.precision) : "undef", counter.op});
  }
  return infos;
}

}  // namespace brink::compat
