#pragma once

#include "base/hash.h"
#include "brink/model.h"
#include "delegation/session.h"

namespace brink::delegation {

/// A model, or the part of one, that brink runs for a session. If its device needs samples and the session has no
/// calibration for it, its first runs are those samples. Any number of threads may run it at once.
class Piece {
 public:
  /// Is given the outputs, which last until it returns unless it copies them.
  using Take = std::function<void(const std::vector<Tensor>&)>;

  /// `hash` is of the bytes that the model was read from.
  Piece(std::shared_ptr<Session> session, const Model& model, const Hash128& hash, CompileOptions options);

  /// Takes a tensor for each input, in the model's order.
  void run(std::span<const Tensor> inputs, const Take& take);
  /// Those of the last run, if the options asked for them.
  std::vector<Counter> counters();

 private:
  /// With the samples, if there are any, or else with what `kept` holds.
  void compile(const Model& model, const Samples& samples, const std::shared_ptr<KeptCalibration>& kept);
  void place(const Model& model);
  void use(CompiledModel compiled);
  void learn_from(std::span<const Tensor> inputs);

  std::shared_ptr<Session> session_;
  std::string hash_;
  CompileOptions options_;
  std::mutex mutex_;
  std::optional<CompiledModel> compiled_;
  std::vector<Request> idle_;
  /// Set while it collects samples. Meanwhile the processor runs it in float.
  std::optional<Model> uncalibrated_;
  std::vector<Sample> samples_;
};

}  // namespace brink::delegation
