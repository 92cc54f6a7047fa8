#pragma once

#include <functional>

#include "ops/core/node.h"

namespace brink {

/// A value that a block holds at some moment of a run, and that has a name in the user's model.
struct Probe {
  /// As the device stores it, which need not be the graph's type.
  ElementType type = ElementType::f32;
  Ints shape;
  /// What the integers stand for, if that is known.
  std::shared_ptr<const Quantization> quantization = {};
  std::vector<SourceName> names = {};
  /// The index of the step that computes it. None if it is only another view of an earlier value.
  std::optional<size_t> step = {};
};

/// What a device calls as it runs under observation.
class Prober {
 public:
  /// They copy the value from and to a dense row-major tensor of the probe's type and shape.
  using Read = std::function<void(std::byte* target)>;
  using Write = std::function<void(const std::byte* source)>;

  virtual ~Prober() = default;

  /// Call it for each of Execution::probes(), once the value is complete and before a later step reads it. It may call
  /// `read`, and then `write` to give the later steps other elements. `write` is empty where that cannot be, as for a
  /// view of an input.
  virtual void visit(size_t probe, const Read& read, const Write& write) = 0;
};

}  // namespace brink
