#include "stream/runner.h"

#include <chrono>

#include "stream/frames.h"

namespace brink::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<StreamPort> stepped(const std::vector<TensorInfo>& tensors) {
  std::vector<StreamPort> ports;
  for (const TensorInfo& tensor : tensors) ports.push_back({.name = tensor.name, .axis = 0, .frames = 1});
  return ports;
}

}  // namespace

Runner::Runner(const StreamingModel& form, CompiledModel compiled)
    : compiled_(std::move(compiled)), info_(form.info()), stream_(Stream(form, compiled_)) {}

Runner::Runner(CompiledModel compiled)
    : compiled_(std::move(compiled)),
      info_{.inputs = stepped(compiled_.inputs()), .outputs = stepped(compiled_.outputs()), .chunk = 1},
      request_(compiled_.create_request()) {}

std::vector<Tensor> Runner::push(std::span<const Tensor> inputs) {
  if (!stream_) return step(inputs);
  bool is_whole_step = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const StreamPort& port = info_.inputs[i];
    is_whole_step = is_whole_step && (!port.axis || (inputs[i] && inputs[i].shape().at(*port.axis) == port.frames));
  }
  const Clock::time_point start = Clock::now();
  const std::vector<Tensor>& outputs = stream_->push(inputs);
  if (is_whole_step) step_times_.add(milliseconds_since(start));
  return outputs;
}

std::vector<Tensor> Runner::step(std::span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) request_->set_input(i, inputs[i].reshaped(without_axis(inputs[i].shape(), 0)));
  }
  const Clock::time_point start = Clock::now();
  request_->infer();
  step_times_.add(milliseconds_since(start));
  std::vector<Tensor> outputs;
  for (const Tensor& output : request_->outputs()) {
    Ints shape = output.shape();
    shape.insert(shape.begin(), 1);
    outputs.push_back(output.clone().reshaped(shape));
  }
  return outputs;
}

std::vector<Tensor> Runner::flush() { return stream_ ? stream_->flush() : std::vector<Tensor>(info_.outputs.size()); }

}  // namespace brink::cli
