#pragma once

#include <map>
#include "execute/binding/binder.h"
#include "execute/cpu/bands.h"
#include "execute/cpu/prepare.h"

namespace brink::cpu {

/// Where a request keeps one state.
struct StateLayout {
  /// The present value. Its buffer starts at the value's first element.
  View value;
  /// An ordinary state's next value is written to this buffer, and the two change places after each inference.
  std::optional<std::int32_t> next_buffer = {};
  /// A sliding one lies in a longer buffer, time outermost. Each inference appends this much, and the value slides on.
  int64_t appended_bytes = 0;
};

/// A block as a list of kernel calls.
struct Schedule {
  struct Call {
    const Action* action;
    /// An index into the report's steps.
    size_t step;
  };

  PooledVector<Call> calls;
  /// In order, each with the index of the first of the calls that it stands for.
  PooledVector<std::pair<BandChain, size_t>> chains;
  /// The buffers within the chains, with the bytes that they would take whole.
  PooledVector<std::pair<std::int32_t, int64_t>> banded;
  std::vector<StateLayout> states;
};

/// Turns steps into actions: calls of the vector kernels, with all their parameters worked out.
class CpuBinder final : public Binder {
 public:
  /// `prepared` has an entry for each step.
  CpuBinder(const Block& block, std::span<const PreparedWeights> prepared, const Machine& machine);

  const Schedule& schedule() const { return schedule_; }

  kernels::Isa isa() const { return machine_->isa(); }
  /// For the integer products, which can use more.
  kernels::Isa dot_isa() const { return machine_->traits.isa; }
  const CpuTraits& traits() const { return machine_->traits; }
  int64_t threads() const { return machine_->pool.threads(); }
  /// Into how many tasks to cut work that takes one core about this many cycles.
  int64_t tasks_for(int64_t cycles) const;
  /// The name of a vector kernel, with the instruction set.
  Label tuned(const Label& kernel) const { return Label(kernel, "_", to_string(isa())); }

  /// Of the product that is being bound. Null if its weights are not constant.
  const PreparedWeights* prepared() const;
  View scratch(int64_t floats) { return temporary(ElementType::f32, {floats}, {0}); }
  /// Emits an action that packs weights which are not constant, and returns where it puts them.
  Address pack_in_each_run(PackJob job);

  /// `touched` lists all that the action reads or writes. An empty kernel name adds nothing to the step's.
  void emit(const Label& kernel, const Addresses& touched, Action action);
  /// Says that the action just emitted can also run on some of its lines. `others` is the rest of what it reads.
  void allow_bands(LineAction action, const Addresses& others = {});
  /// Emits an action that shares the lines among the threads, and allows bands. It takes one core about `cycles`.
  void emit_lines(const Label& kernel, LineAction action, const Addresses& others, int64_t cycles);

 private:
  struct BoundAction {
    Action whole;
    /// One, if it allows bands.
    PooledVector<LineAction> lines = {};
  };

  /// One call, as the search for chains sees it.
  struct Link {
    const LineAction* lines;
    const Command* command;
  };

  bool bind_step(const Step& step) override;
  void emit_copy(const View& from, const View& to) override;
  void begin_task(size_t task) override { actions_[task].clear(); }
  void end_binding() override;
  std::optional<View> place_of(ValueId value, const Order& order) override;

  bool continues_chain(size_t call);
  void add_chain(size_t first_call, BandChain chain);
  void find_chains();

  const Machine* machine_;
  std::span<const PreparedWeights> prepared_;
  /// By task.
  std::vector<SmallVector<BoundAction, 1>> actions_;
  /// By value: the sliding state whose window it is.
  std::map<ValueId, size_t> windows_;
  /// By call.
  PooledVector<Link> links_;
  Schedule schedule_;
};

}  // namespace brink::cpu
