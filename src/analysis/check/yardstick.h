#pragma once

#include "analysis/check/subject.h"

namespace brink::checking {

/// Where the expected tensors come from, under their shared names.
class Yardstick {
 public:
  virtual ~Yardstick() = default;

  /// Steps come in order, and start again at 0. `inputs` are the tested model's. The trace lasts until the next call.
  virtual const Trace& trace(size_t step, std::span<const Stored> inputs) = 0;
  /// What each layer of that step gives if the tensors that it reads are those of `fed`. Nothing if it cannot run.
  virtual std::optional<Trace> replay(const Trace& /*fed*/) { return std::nullopt; }
};

/// A model that runs beside the tested one.
class LiveYardstick final : public Yardstick {
 public:
  LiveYardstick(const CheckSide& side, const Pairing& pairing, const std::set<ValueId>& exposed = {})
      : subject_(side, pairing.reference_names, exposed), pairing_(&pairing) {}

  const Subject& subject() const { return subject_; }
  const Trace& trace(size_t step, std::span<const Stored> inputs) override;
  std::optional<Trace> replay(const Trace& fed) override;

 private:
  Subject subject_;
  const Pairing* pairing_;
  std::optional<Subject::Lane> free_;
  std::optional<Subject::Lane> fed_;
  std::optional<size_t> step_;
  std::vector<Stored> inputs_;
  Trace trace_;
  /// As the step found them.
  Trace states_;
};

}  // namespace brink::checking
