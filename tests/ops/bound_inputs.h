#pragma once

#include "api/allocations.h"
#include "base/block_pool.h"
#include "base/numbers.h"
#include "ops/core/op.h"

namespace brink::testing {

/// An operator on tensors, of which an empty one is left out.
struct Call {
  Op op;
  std::vector<Tensor> inputs;
};

/// The facts that a request has when it binds a call: every shape, and the elements of the size inputs.
class BoundInputs {
 public:
  /// What is known of the other inputs. A symbolic value here holds no symbol.
  enum class Elements : std::uint8_t { unknown, constant, symbolic };

  explicit BoundInputs(const Call& call, Elements elements = Elements::unknown) {
    for (const Tensor& input : call.inputs) {
      const bool is_size = call.op.is_size_input(facts_.size());
      Fact& fact = facts_.emplace_back(Fact::of(input));
      present_.push_back(static_cast<bool>(input));
      if (!input || is_size || elements == Elements::constant) continue;
      if (elements == Elements::symbolic) fact.symbolic = fact.dims();
      fact.constant = {};
    }
  }

  Inputs get() const {
    Inputs::Facts facts;
    for (size_t i = 0; i < facts_.size(); ++i) facts.push_back(present_[i] ? &facts_[i] : nullptr);
    return Inputs(std::move(facts));
  }

 private:
  std::vector<Fact> facts_;
  std::vector<bool> present_;
};

/// What `action` allocates under a pool in which it has run before.
inline int64_t allocations_when_warm(const std::function<void()>& action) {
  BlockPool pool;
  const BlockPool::Scope scope(pool);
  action();
  pool.stock_up();
  return allocations_in(action);
}

}  // namespace brink::testing
