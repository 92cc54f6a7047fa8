#pragma once

#include "formats/common/import/import.h"
#include "formats/common/offload/offloader.h"

namespace brink::formats {

/// A part of a SourceGraph that is to become a model of its own.
struct Cut {
  /// In an order in which they can run.
  std::vector<size_t> nodes = {};
  /// The stored tensors that they read.
  std::vector<std::string> constants = {};
  std::vector<std::string> inputs = {};
  std::vector<TensorType> input_types = {};
  std::vector<std::string> outputs = {};
};

/// The part of offloading that knows the format.
class Cutter {
 public:
  enum class Role : std::uint8_t {
    movable,
    /// It only states a value. No pattern chooses it, but each piece that reads it gets a copy.
    constant,
    /// It means nothing apart from the rest of the graph, as state and the wiring of control flow do.
    fixed,
  };

  virtual ~Cutter() = default;

  virtual const Framework& framework() const = 0;
  virtual Role role(size_t node) const = 0;
  /// Whether one of the graph's constants can be put into a piece. Any other becomes an input.
  virtual bool can_copy(const std::string& constant) const = 0;
  virtual Excerpt excerpt(const Cut& cut) = 0;

  /// Whether a tensor without a value is on a branch that never runs. Otherwise it is one that brink holds in some
  /// other way, such as a sequence.
  virtual bool has_dead_branches() const { return false; }
  /// Called where Translator::translate() would be.
  virtual void enter(const SourceNode& /*piece*/, const Graph& /*graph*/) {}
};

}  // namespace brink::formats
