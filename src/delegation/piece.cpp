#include "delegation/piece.h"

#include <algorithm>
#include <utility>

#include "api/compiled_model_access.h"
#include "api/model_access.h"
#include "base/errors.h"
#include "brink/placement.h"
#include "devices/dsp/dsp_device.h"

namespace brink::delegation {
namespace {

void infer(Request& request, std::span<const Tensor> inputs, const Piece::Take& take) {
  for (size_t i = 0; i < inputs.size(); ++i) request.set_input(i, inputs[i]);
  request.infer();
  take(request.outputs());
  request.clear_inputs();
}

/// The nodes of each piece that DSP_SIM would run, the largest piece first.
std::vector<std::vector<std::string>> dsp_pieces(const PlacementReport& report) {
  std::vector<std::vector<std::string>> pieces(report.pieces.size());
  for (const NodePlacement& node : report.nodes) {
    if (node.piece && node.device == kDspName) pieces[*node.piece].push_back(node.name);
  }
  std::erase_if(pieces, [](const auto& names) { return names.empty(); });
  std::ranges::stable_sort(pieces, std::greater{}, &std::vector<std::string>::size);
  return pieces;
}

}  // namespace

Piece::Piece(std::shared_ptr<Session> session, const Model& model, const Hash128& hash, CompileOptions options)
    : session_(std::move(session)), hash_(to_string(hash)), options_(std::move(options)) {
  const auto kept = std::make_shared<KeptCalibration>(session_->calibration_of(hash_, ModelAccess::path(model)));
  place(model);
  try {
    compile(model, {}, kept);
  } catch (const Error& error) {
    if (!kept->is_missed) throw;
    const Options& chosen = session_->options();
    if (chosen.calibration_frames == 0 || session_->mode() == ArtifactsMode::read) {
      const std::string_view message = error.what();
      throw InvalidArgument(
          "{}\n  hint: set {}, and run that many typical inputs first; or load a model that is quantised already",
          message.substr(0, message.find('\n')), Remedy::calibration);
    }
    use(model.compile("CPU", {.threads = options_.threads, .counters = options_.counters}));
    uncalibrated_ = model;
    session_->count_frames(hash_, 0);
    session_->tell(kDspDisclaimer);
    session_->tell(
        format("the first {} runs calibrate {}, and are computed in float", chosen.calibration_frames, kDspName));
  }
}

/// Where DSP_SIM shares the model with other devices, the last of them gets the pieces past max_num_subgraphs.
void Piece::place(const Model& model) {
  const DeviceChoice choice(session_->options().device, options_);
  const size_t comma = choice.name().rfind(',');
  const std::string fallback = choice.name().substr(comma + 1);
  if (comma == std::string::npos || fallback == kDspName || !choice.includes(kDspName)) return;

  const PlacementReport report = query_placement(model, session_->options().device, options_);
  std::vector<std::vector<std::string>> pieces = dsp_pieces(report);
  for (const auto most = session_->options().most_pieces; most && pieces.size() > *most; pieces.pop_back()) {
    for (const std::string& name : pieces.back()) options_.affinity[name] = fallback;
  }
  size_t taken = 0;
  for (const auto& names : pieces) taken += names.size();
  const auto placed = std::ranges::count(report.nodes, NodePlacement::Status::placed, &NodePlacement::status);
  if (std::cmp_equal(taken, placed)) return;
  session_->tell(format("{} takes {} of {} layers, in {} subgraph{}, and {} runs the rest; debug_level 1 says why",
                        kDspName, taken, placed, pieces.size(), pieces.size() == 1 ? "" : "s", fallback));
}

void Piece::compile(const Model& model, const Samples& samples, const std::shared_ptr<KeptCalibration>& kept) {
  CompileOptions options = options_;
  options.calibration = samples;
  DeviceChoice choice(session_->options().device, options);
  choice.keep_calibration_in(kept);
  CompiledModel compiled = CompiledModelAccess::compile(model, choice, options);
  session_->keep(hash_, *kept);
  use(std::move(compiled));
}

void Piece::use(CompiledModel compiled) {
  for (const std::string& notice : compiled.notices()) session_->tell(notice);
  idle_.clear();
  idle_.push_back(compiled.create_request());
  compiled_ = std::move(compiled);
}

void Piece::run(std::span<const Tensor> inputs, const Take& take) {
  std::unique_lock lock(mutex_);
  if (uncalibrated_) {
    infer(idle_.back(), inputs, take);
    return learn_from(inputs);
  }
  if (idle_.empty()) idle_.push_back(compiled_->create_request());
  Request request = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  std::exception_ptr failure;
  try {
    infer(request, inputs, take);
  } catch (const Error&) {
    failure = std::current_exception();  // The request is still good, and may hold state.
  }
  lock.lock();
  idle_.push_back(std::move(request));
  if (failure) std::rethrow_exception(failure);
}

void Piece::learn_from(std::span<const Tensor> inputs) {
  Sample& sample = samples_.emplace_back();
  for (const Tensor& input : inputs) sample.inputs.push_back(input.clone());
  const bool is_enough = samples_.size() == session_->options().calibration_frames;
  session_->count_frames(hash_, is_enough ? 0 : samples_.size());
  if (!is_enough) return;

  // If these samples are refused, the next runs collect others.
  const auto frames = std::make_shared<const std::vector<Sample>>(std::exchange(samples_, {}));
  compile(*uncalibrated_, {frames->size(), [frames](size_t index) { return frames->at(index); }},
          std::make_shared<KeptCalibration>());
  uncalibrated_.reset();
}

std::vector<Counter> Piece::counters() {
  const std::lock_guard lock(mutex_);
  return idle_.empty() ? std::vector<Counter>() : idle_.back().counters();
}

}  // namespace brink::delegation
