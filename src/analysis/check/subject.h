#pragma once

#include "analysis/check/pairing.h"
#include "execute/counters/observer.h"

namespace brink::checking {

/// The same model on the device that fuses nothing.
CheckSide on_reference_device(const CheckSide& side);

/// One side's model, compiled, with its tensors under the shared names.
class Subject {
 public:
  /// Returns nothing, or what later steps are to read instead. There is no observation for an output or a state.
  using Visit = std::function<Tensor(const Key&, const Stored&, const Observation*)>;

  /// A line of inferences with its own state.
  class Lane : private Observer {
   public:
    /// One that is not observed shows only its outputs and states.
    explicit Lane(const Subject& subject, bool is_observed = true);
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;

    void run(std::span<const Stored> inputs, const Visit& visit);
    /// Runs, and keeps the inputs too. Of a tensor that is stored in several types it keeps the coarsest.
    Trace trace(std::span<const Stored> inputs);
    /// Takes over each state that `trace` has in a fitting shape.
    void set_states(const Trace& trace);

   private:
    bool wants(std::string_view name) const override;
    Tensor see(const Observation& observation) override;

    const Subject* subject_;
    const Visit* visit_ = nullptr;
    Request request_;
  };

  /// `exposed` are made outputs, which keeps them from being fused away. `naming` outlives it.
  Subject(const CheckSide& side, const Naming& naming, const std::set<ValueId>& exposed = {});

  const CompiledModel& compiled() const { return compiled_; }
  /// Whether it shows every tensor of the source.
  bool is_unfused() const;
  /// As "model.onnx on CPU".
  std::string title() const;
  /// Null for what is not compared.
  const SharedName* shared_name(Key::Role role, std::string_view name) const;

  /// A sample's tensors, where integers have the quantisation of their inputs and floats are still floats.
  std::vector<Stored> interpret(const Samples& samples, size_t index) const;
  /// Converts each tensor to the layout, type and quantisation of its input.
  std::vector<Stored> fitted(std::span<const Stored> inputs) const;

 private:
  const Graph& graph() const;

  Model model_;
  const Naming* naming_;
  std::uint64_t seed_;
  CompiledModel compiled_;
};

}  // namespace brink::checking
