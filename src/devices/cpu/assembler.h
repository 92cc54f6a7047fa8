#pragma once

#include "devices/common/weight_cache.h"
#include "devices/cpu/program.h"
#include "devices/cpu/traits.h"

namespace brink::cpu {

/// What the programs of one compiled model share.
struct Machine {
  CpuTraits traits;
  ThreadPool pool;
  WeightCache weights = {};
};

/// Collects buffers and actions into a program, and plans its arena. It knows nothing of graphs.
class Assembler {
 public:
  explicit Assembler(Machine& machine) : machine_(&machine), program_(std::make_unique<CpuProgram>(machine.pool)) {}

  kernels::Isa isa() const { return kernels::without_byte_dot(machine_->traits.isa); }
  /// For the integer products, which can use more.
  kernels::Isa dot_isa() const { return machine_->traits.isa; }
  const CpuTraits& traits() const { return machine_->traits; }
  int64_t threads() const { return machine_->pool.threads(); }
  /// Into how many tasks to cut work that takes one core about this many cycles.
  int64_t tasks_for(int64_t cycles) const;

  /// A buffer whose address the execution supplies: an input, an output or a state.
  Address external();
  View constant(const Tensor& tensor);
  bool is_constant(const View& view) const { return static_cast<bool>(buffers_.at(view.address.buffer).constant); }
  /// The whole tensor that a constant view lies in.
  const Tensor& tensor_of(const View& view) const { return buffers_.at(view.address.buffer).constant; }
  /// The first element of a constant view.
  const float* floats_of(const View& view) const {
    return reinterpret_cast<const float*>(tensor_of(view).data() + view.address.bytes);
  }
  /// Arena memory, held from the first action that names it to the last.
  View temporary(ElementType type, Ints shape, const Order& order);
  View scratch(int64_t floats) { return temporary(ElementType::f32, {floats}, {0}); }

  /// The actions that follow belong to a new step, which is listed only if it gets one. Its kernel is the last named.
  void begin_step(StepInfo step);
  /// `touched` lists all that the action reads or writes. An empty kernel name adds nothing to the step's.
  void emit(std::string_view kernel, const std::vector<Address>& touched, Action action);
  /// Says that the action just emitted can also run on some of its lines. `others` is the rest of what it reads.
  void allow_bands(LineAction action, const std::vector<Address>& others = {});
  /// Emits an action that shares the lines among the threads, and allows bands. It takes one core about `cycles`.
  void emit_lines(std::string_view kernel, LineAction action, std::vector<Address> others, int64_t cycles);
  void copy(const View& from, const View& to);
  /// The same, as a step of its own that interrupts the current one.
  void reorder(const View& from, const View& to, StepInfo step);
  /// For a kernel to correct the work that the counters charge to it.
  StepInfo& current_step() { return step_index_ ? program_->step_infos[*step_index_] : step_; }

  /// Fills a buffer from the first elements of the sources.
  using Prepare = std::function<void(std::span<const std::byte* const> sources, std::byte* target)>;
  /// A list of `count` elements that `prepare` makes: now and once if the sources are constants, else in every run.
  /// `key` names the way in which it is made. A source without an address is passed as null.
  View prepared(const std::string& key, const std::vector<View>& sources, ElementType type, int64_t count,
                Prepare prepare);

  /// Says that `view` holds the probe's value now that the current step has run. It adds no action and keeps no memory
  /// for longer.
  void add_probe(Probe probe, const View& view, bool is_writable, Action after_write = {});

  /// Forgets a constant that no action has named, so that its memory can go.
  void drop_if_unused(const View& view);
  std::unique_ptr<CpuProgram> finish(std::vector<StateLayout> states);

 private:
  struct Buffer {
    Tensor constant = {};
    /// Negative unless it is in the arena.
    int64_t bytes = -1;
    std::optional<size_t> first_action = {};
    size_t last_action = 0;
  };

  Address add_buffer(Buffer buffer);
  void drop_stale_probes();
  bool continues_chain(size_t action) const;
  void add_chain(size_t first_action, BandChain chain);
  void find_chains();

  Machine* machine_;
  std::unique_ptr<CpuProgram> program_;
  std::vector<Buffer> buffers_;
  /// By the index of the action.
  std::map<size_t, LineAction> line_actions_;
  StepInfo step_;
  std::optional<size_t> step_index_;
};

}  // namespace brink::cpu
