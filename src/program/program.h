#pragma once

#include <variant>

#include "program/block.h"

namespace brink {

class ForeignPiece;
struct Function;

/// The body of an If or a Loop.
struct Body {
  std::shared_ptr<Function> function;
  /// The names of the source nodes in it, for the counters.
  std::vector<std::string> source_nodes;
};

/// One part of a function. Between stages, tensors are in the host's memory, and dense but for an InPlaceState.
struct Stage {
  struct OnDevice {
    /// An index into Program::devices.
    size_t device = 0;
    Block block;
    /// Where the block's states are in the request's list.
    std::vector<size_t> states = {};
  };

  /// Nodes for a device that has a compiler of its own, such as a plugin.
  struct Foreign {
    size_t device = 0;
    std::shared_ptr<ForeignPiece> piece;
  };

  /// One operator, by its definition or the user's code: an assertion, or one whose sizes depend on the data.
  struct OnHost {
    Op op;
    std::shared_ptr<const ops::HostKernel> kernel = {};
  };

  /// Takes a condition, and then what both bodies take.
  struct If {
    Body then_body;
    Body else_body;
  };

  /// With the inputs and outputs of ops::Loop.
  struct Loop {
    /// A size that is `fixed`, or else that of an axis of one of the stage's arguments.
    struct Size {
      int64_t fixed = 0;
      std::optional<size_t> argument = {};
      size_t axis = 0;
    };

    Body body;
    size_t carried = 0;
    /// For each stacked output, the shape of one part. Needed when no iteration runs.
    std::vector<std::vector<Size>> part_shapes = {};
  };

  std::variant<OnDevice, Foreign, OnHost, If, Loop> work;
  /// None stands for an optional input that was left out.
  ValueIds arguments = {};
  ValueIds results = {};
  /// The source nodes that it covers, unless its block's steps say.
  Origins origins = {};
};

/// A model, or the body of an If or a Loop.
struct Function {
  /// A state that no block holds. It is an argument and a result of the stages.
  struct State {
    /// Where it is in the request's list.
    size_t index = 0;
    ValueId read;
    ValueId write;
    /// Whether every stage that reads it has it as an InPlaceState.
    bool is_in_place = false;
  };

  std::vector<ValueInfo> values;
  std::vector<Stage> stages;
  ValueIds inputs;
  ValueIds outputs;
  std::vector<State> states;
  /// States in place that leave the function as they came, and so need no copy.
  ValueIds handed_on = {};

  const Fact& fact(ValueId id) const { return values[id.index].fact; }
};

/// A compiled model. It says what to compute, for any sizes; how is decided as it is loaded and bound. So nothing in it
/// depends on the instruction set, the caches or the number of threads.
struct Program {
  Function main;
  WeightTable weights;
  std::vector<std::string> devices;
  /// By their place in the request's list.
  std::vector<std::string> state_names;
};

/// For people: a line for each weight, stage and step.
std::string to_string(const Program& program);

}  // namespace brink
