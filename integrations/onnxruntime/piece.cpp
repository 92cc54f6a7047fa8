#include "piece.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "extract.h"

namespace brink::ort {

Piece::Piece(const GraphView& graph, const OrtNode* fused, const Options& options, Tell tell) : tell_(std::move(tell)) {
  NodeSet all(graph.nodes.size());
  std::iota(all.begin(), all.end(), size_t{0});
  const Model model = extract(graph, all, names_of(get_list(api->Node_GetNumOutputs, api->Node_GetOutputs, fused)));
  const auto given = names_of(get_list(api->Node_GetNumInputs, api->Node_GetInputs, fused));
  for (const TensorInfo& info : model.inputs()) {
    positions_.push_back(static_cast<size_t>(std::ranges::find(given, info.name) - given.begin()));
    if (positions_.back() == given.size()) throw InternalError("the fused node lacks the input '{}'", info.name);
  }

  const CompileOptions compile = options.for_piece(graph, all);
  try {
    use(model.compile(options.device, compile));
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.find("needs calibration data") == std::string_view::npos) throw;
    if (options.calibration_frames == 0) {
      throw InvalidArgument(
          "{}\n  hint: set the provider option calibration_frames, and run that many typical inputs first; or load a "
          "model that is quantised already",
          message.substr(0, message.find('\n')));
    }
    use(model.compile("CPU", {.threads = compile.threads}));
    calibration_.emplace(Calibration{model, options.device, compile, options.calibration_frames});
    tell_(format("the first {} runs calibrate {}, and are computed in float", calibration_->frames, options.device));
  }
}

void Piece::run(OrtKernelContext* context) {
  std::unique_lock lock(mutex_);
  if (calibration_) return learn_from(context);
  if (idle_.empty()) idle_.push_back(compiled_->create_request());
  Request request = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  infer(request, context);
  lock.lock();
  idle_.push_back(std::move(request));
}

void Piece::use(CompiledModel compiled) {
  for (const std::string& notice : compiled.notices()) tell_(notice);
  idle_.clear();
  idle_.push_back(compiled.create_request());
  compiled_ = std::move(compiled);
}

Tensor Piece::input(OrtKernelContext* context, size_t index) const {
  const OrtValue* value = nullptr;
  require(api->KernelContext_GetInput(context, positions_[index], &value));
  return view_of(value);
}

void Piece::infer(Request& request, OrtKernelContext* context) const {
  for (size_t i = 0; i < positions_.size(); ++i) request.set_input(i, input(context, i));
  request.infer();
  for (size_t i = 0; i < request.outputs().size(); ++i) {
    const Tensor& result = request.output(i);
    OrtValue* value = nullptr;
    require(api->KernelContext_GetOutput(context, i, result.shape().data(), result.rank(), &value));
    if (value == nullptr || result.size() == 0) continue;
    if (view_of(value).type() != result.type()) {
      throw InternalError("output {} of a piece is {}, not {}", i, result.type(), view_of(value).type());
    }
    std::copy_n(result.data(), result.size_bytes(), static_cast<std::byte*>(get(api->GetTensorMutableData, value)));
  }
}

void Piece::learn_from(OrtKernelContext* context) {
  infer(idle_.back(), context);
  std::vector<Sample>& samples = calibration_->samples;
  Sample sample;
  for (size_t i = 0; i < positions_.size(); ++i) sample.inputs.push_back(input(context, i).clone());
  samples.push_back(std::move(sample));
  if (samples.size() < calibration_->frames) return;

  // If these samples are refused, the next runs collect others.
  const auto frames = std::make_shared<const std::vector<Sample>>(std::exchange(samples, {}));
  CompileOptions options = calibration_->options;
  options.calibration = {frames->size(), [frames](size_t index) { return frames->at(index); }};
  use(calibration_->model.compile(calibration_->device, options));
  calibration_.reset();
}

}  // namespace brink::ort
