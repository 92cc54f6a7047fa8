#pragma once

#include <memory>
#include <span>
#include <vector>

#include "brink/tensor.h"
#include "execute/arena.h"

namespace brink {

class Observer;
class Profile;
class StateStore;

/// Pointers, since copying a Tensor allocates. Null stands for an optional input that was left out.
using TensorRefs = std::span<const Tensor* const>;

inline std::vector<Tensor> copies_of(TensorRefs refs) {
  std::vector<Tensor> tensors;
  for (const Tensor* tensor : refs) tensors.push_back(tensor != nullptr ? *tensor : Tensor());
  return tensors;
}

inline std::vector<const Tensor*> refs_to(std::span<const Tensor> tensors) {
  std::vector<const Tensor*> refs;
  for (const Tensor& tensor : tensors) refs.push_back(&tensor);
  return refs;
}

/// What a request lends to its runners. It outlives them.
struct RunContext {
  StateStore* state = nullptr;
  /// Null unless counters were asked for.
  Profile* profile = nullptr;
  /// Null unless the tensors are being read out.
  Observer* observer = nullptr;
  std::shared_ptr<Arena> arena = std::make_shared<Arena>();
};

/// One request's working memory for an Executable. Used by one thread at a time.
class Runner {
 public:
  virtual ~Runner() = default;

  /// The results last until the next call. A copy of one lasts for good: no tensor is overwritten while it is shared.
  virtual TensorRefs run(TensorRefs arguments) = 0;
  /// For a stage whose device holds states: the whole inference has succeeded, so they move on.
  virtual void commit_state() {}
};

/// Something that can be run: a model, a function, or one stage of a function. Shared between threads; it outlives its
/// runners.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual std::unique_ptr<Runner> instantiate(const RunContext& context) const = 0;
  /// Whether a result may share memory with an argument, a constant or another result.
  virtual bool may_alias() const { return false; }
};

/// Nodes that a device compiles for itself, from a graph. The compiler implements it.
class ForeignPiece {
 public:
  virtual ~ForeignPiece() = default;
  /// Called once.
  virtual std::unique_ptr<Executable> load() = 0;
};

}  // namespace brink
