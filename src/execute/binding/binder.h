#pragma once

#include <utility>

#include "execute/binding/label.h"
#include "execute/binding/memory_plan.h"
#include "execute/binding/sizes.h"
#include "execute/binding/view.h"
#include "execute/counters/probe.h"
#include "execute/counters/step_info.h"

// Binding: for the sizes of one inference, choosing each step's kernel and each tensor's place.
//
// A tensor is a strided view of a buffer. Transposing, slicing and most reshaping only relabel a view, and a value
// that is headed for a Concat, an output or a state is written there in the first place, whenever its kernel can.
//
// The steps are bound in order, and each notes the views that it read and gave. At the next sizes, a step whose own
// sizes and whose operands' views are as they were keeps its commands. So a decoder's token at a new length binds its
// attention again, and not its products. Last, the temporaries are placed, unless they still fit where they were.
//
// It takes no lock, and all that it keeps comes from the request's BlockPool.
namespace brink {

using Addresses = SmallVector<Address, 8>;

/// Where and when the value of a Probe lies in memory.
struct ProbePlace {
  ValueId value;
  View view;
  /// How many commands have run by then.
  size_t after = 0;
  bool is_writable = false;
  /// What the kernel derived from the value on the way. It must be brought up to date if the value is replaced.
  std::optional<View> summary = {};
};

/// What counters and observers are told of a binding.
struct BindingReport {
  std::vector<StepInfo> steps;
  std::vector<Probe> probes;
  /// One for each probe, in the order in which they come.
  std::vector<ProbePlace> places;
};

/// The part of binding that all devices share. A device derives from it, and turns each step into commands.
class Binder {
 public:
  struct Traits {
    /// Whether the device keeps a sliding state in place, so that its next value needs no buffer.
    bool slides_states = false;
    /// How it stores the f32 tensors between its steps.
    ElementType real = ElementType::f32;
    /// See MemoryPlan.
    bool has_whole_buffers = false;
  };

  Binder(const Block& block, const Traits& traits);
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;
  virtual ~Binder() = default;

  /// Returns whether anything changed. `capacity` is the memory that can be had without allocating. If it throws, it
  /// has no binding, and can be called again.
  bool bind(TensorRefs inputs, int64_t capacity);

  /// For each of the block's states in place, the positions that its memory has along its growth axis. Returns whether
  /// any differs from before; the next bind() then starts afresh.
  bool set_capacities(std::span<const int64_t> capacities);

  // The binding.

  const Block& block() const { return *block_; }
  /// The first buffers belong to the block's values, for those that are inputs, states or constants. Then come the
  /// outputs, the states' next values, and what the steps have asked for.
  size_t buffer_count() const { return buffers_.size(); }
  std::int32_t output_buffer(size_t index) const { return static_cast<std::int32_t>(block_->values.size() + index); }
  std::int32_t next_state_buffer(size_t index) const { return output_buffer(block_->outputs.size() + index); }
  bool is_used(std::int32_t buffer) const { return lifetimes_[buffer].first != kNever; }
  bool is_temporary(std::int32_t buffer) const { return buffers_[buffer].bytes >= 0; }
  const Lifetime& lifetime(std::int32_t buffer) const { return lifetimes_[buffer]; }
  /// The elements of a constant or of size arithmetic. Null for any other buffer.
  const std::byte* host_data(std::int32_t buffer) const;
  /// Where the temporaries lie, by buffer.
  const MemoryPlan& memory() const { return memory_; }
  BindingReport report() const;

  // For the device's kernels, as they are bound.

  const Fact& fact(ValueId value) const { return sizes_.fact(value); }
  Inputs inputs(const Node& node) const { return FactTable(sizes_).inputs(node); }
  ElementType element(ValueId value) const { return fact(value).type.element; }
  ElementType stored_type(ValueId value) const { return element(value) == ElementType::f32 ? real_ : element(value); }
  Ints shape(ValueId value) const { return fact(value).type.shape.sizes(); }
  size_t rank(ValueId value) const { return fact(value).type.shape.rank(); }
  /// Null unless the elements are known at these sizes.
  const Tensor* constant(ValueId value) const { return fact(value).constant ? &fact(value).constant : nullptr; }
  /// Whether the elements are the same at all sizes.
  bool is_constant(const View& view) const { return buffers_[view.address.buffer].is_constant; }

  /// Whether the value is an input that is a state in place.
  bool is_in_place(ValueId value) const { return in_place_[value.index] >= 0; }

  /// Where a value that is already computed lies. No address for an input that was left out.
  View view(ValueId value);
  /// The same, after a change of layout if that is needed.
  View view(ValueId value, const Order& order, Packing packing);
  /// The same, dense and row-major.
  View dense_view(ValueId value) { return value ? view(value, row_major(rank(value)), Packing::dense) : View(); }
  /// `source`, or a dense copy of it if it does not have that packing. `value` is what it holds, if that is known.
  View packed(const View& source, const Order& order, Packing packing, ValueId value = {});
  /// A place for a value that is about to be computed, in that order if it is not decided yet.
  View output(ValueId value, const Order& order, Packing packing);
  View dense_output(ValueId value) { return output(value, row_major(rank(value)), Packing::dense); }
  /// Says that a node which moves nothing gives this view of its input.
  void relabel(const Node& node, size_t output, const View& view) {
    write(Role::view, node.outputs[output], view, &node);
  }
  /// Leaves something that a kernel derived from a value for a later step.
  void set_summary(ValueId value, const View& summary) { write(Role::summary, value, summary); }
  const View* summary(ValueId value) { return read(Role::summary, value); }

  /// Arena memory, held from the first command that names it to the last.
  virtual View temporary(ElementType type, Ints shape, const Order& order);
  /// A constant that the binding holds.
  View filled(ElementType type, Ints shape, double value);
  /// Weights that the loaded block holds.
  Address weights(const Tensor& tensor);

  void copy(const View& from, const View& to);

  /// How a kernel's work differs from what the step's operators define.
  struct WorkChange {
    double flops = 0;
    double bytes = 0;
    /// They are not differences, but all of the work.
    bool is_total = false;
    /// What it computes in, if it rounds its first operand to that.
    std::optional<ElementType> precision = {};
  };
  WorkChange& work() { return entry().work; }

 protected:
  static constexpr size_t kNever = SIZE_MAX;

  /// Emits the commands for a step whose outputs are not all empty. Returns false, and emits nothing, only for one
  /// that has parts.
  virtual bool bind_step(const Step& step) = 0;
  virtual void emit_copy(const View& from, const View& to) = 0;
  /// A task is a step, or after those, the delivery of an output or a state. Drop its commands: it is bound anew.
  virtual void begin_task(size_t task) = 0;
  /// All tasks are bound, and lifetimes() is filled in. It may still be changed.
  virtual void end_binding() = 0;
  /// The place that the device sets aside for a value, if any. By default, that of an output or a next state.
  virtual std::optional<View> place_of(ValueId value, const Order& order);
  /// Brings a value to its output or next state, unless it is there.
  virtual void deliver(ValueId value, const View& sink) { reorder(view(value), sink, value); }
  /// A dense copy of a constant. By default the host makes it at once.
  virtual View packed_constant(const View& source, const Order& order);
  /// Asked only by a device that stores f32 as another type, of an input, a state or a constant.
  virtual View in_stored_type(ValueId /*value*/, View given) { return given; }

  /// What the counters call a step: the block's own, or a change of layout within one.
  struct Entry {
    const Step* step = nullptr;
    /// For a change of layout: what it moves, if that is known, and else its type.
    ValueId moved = {};
    ElementType type = {};
    Ints shape = {};
    Label kernel = {};
    double copied_bytes = 0;
    WorkChange work = {};
  };

  struct Command {
    /// Among its task's.
    std::uint32_t entry = 0;
    SmallVector<std::int32_t, 6> buffers = {};
  };

  size_t task_count() const { return tasks_.size(); }
  size_t current_task() const { return current_; }
  std::span<const Command> commands(size_t task) const { return tasks_[task].commands; }
  size_t entry_count(size_t task) const { return tasks_[task].entries.size(); }
  /// Adds a command to the current task. `touched` lists all that it reads or writes. The last kernel that is named
  /// names the step.
  void add_command(const Label& kernel, std::span<const Address> touched);
  /// By buffer, in commands counted over all tasks. Only temporaries have bytes.
  std::span<Lifetime> lifetimes() { return lifetimes_; }
  /// Says where a value lies that no step computes.
  void set_view(ValueId value, const View& view) { write(Role::view, value, view); }
  Entry& entry() { return entry_ ? tasks_[current_].entries[*entry_] : pending_; }
  /// One of the current task's. With negative bytes it is a constant, and not in the arena.
  Address add_buffer(int64_t bytes);

  /// Runs copies that the counters show as a step of its own, in the middle of the current one.
  template <class Copies>
  void as_reorder(ValueId value, ElementType type, const Ints& shape, const Copies& copies) {
    Entry interrupted = std::exchange(pending_, {.moved = value, .type = type, .shape = shape});
    const auto interrupted_entry = std::exchange(entry_, std::nullopt);
    copies();
    pending_ = std::move(interrupted);
    entry_ = interrupted_entry;
  }

 private:
  /// What a view is to its value: where it lies, where it is to be written, or a summary().
  enum class Role : std::uint8_t { view, reservation, summary };
  static constexpr size_t kRoles = 3;

  struct Buffer {
    /// Negative unless it is in the arena.
    int64_t bytes = -1;
    bool is_constant = false;
    const std::byte* data = nullptr;
    PooledVector<std::byte> own_data = {};
  };

  /// A stamp tells one view in a slot from every other. 0 stands for none.
  struct Read {
    std::uint32_t slot;
    std::uint64_t stamp;
  };

  struct Write {
    std::uint32_t slot;
    std::uint64_t stamp;
    View view;
    const Node* relabelled_by;
  };

  /// What the tasks so far have left for one value in one role.
  struct Slot {
    /// It is empty unless this is the present binding's.
    std::uint64_t binding = 0;
    std::uint64_t stamp = 0;
    std::uint32_t task = 0;
    std::uint32_t write = 0;
  };

  struct Task {
    SmallVector<Read, 4> reads;
    /// Other steps, on whose sizes it depends.
    SmallVector<std::uint32_t, 2> sizes_read;
    SmallVector<Write, 1> writes;
    SmallVector<Command, 1> commands;
    SmallVector<Entry, 1> entries;
    /// The buffers that are its own. They keep their numbers, so that a view can stay equal.
    SmallVector<std::int32_t, 2> buffers;
  };

  /// Where a value is delivered to.
  struct Sink {
    ValueId value;
    std::int32_t buffer;
  };

  /// Where a part starts in its Concat.
  struct PartStart {
    std::uint64_t binding = 0;
    int64_t start = 0;
  };

  static std::uint32_t slot_of(Role role, ValueId value) { return value.index * kRoles + static_cast<size_t>(role); }
  std::uint64_t stamp_in(std::uint32_t slot) const { return slots_[slot].binding == binding_ ? slots_[slot].stamp : 0; }
  const View* read(Role role, ValueId value);
  void write(Role role, ValueId value, const View& view, const Node* relabelled_by = nullptr);

  bool holds(size_t task) const;
  void bind_task(size_t task);
  void bind_whole_or_parts(const Step& step);
  void find_lifetimes();

  void reorder(const View& from, const View& to, ValueId value);
  /// A constant of the binding's own, to be filled at once.
  std::pair<Address, std::byte*> add_constant(ElementType type, const Ints& shape);
  /// Row-major; in the buffer of a growing state, with its spare room.
  View dense_in(std::int32_t buffer, ValueId value) const;
  std::optional<View> reserve(ValueId value, const Order& order, int depth);
  std::optional<View> reserve_in_concat(ValueId part, const Order& order, int depth);
  int64_t start_in_concat(ValueId part, size_t axis);
  StepInfo describe_entry(const Entry& entry, std::span<const Origins> relabelled_by) const;
  void add_probes(size_t task, size_t after, size_t first_entry, BindingReport& report) const;

  const Block* block_;
  ElementType real_;
  Sizes sizes_;
  std::vector<Sink> sinks_;
  /// By value: the buffer of its first sink, or -1.
  std::vector<std::int32_t> sink_buffers_;
  /// By value: its index among the block's states in place, or -1.
  std::vector<std::int32_t> in_place_;
  std::vector<int64_t> capacities_;
  std::vector<PartStart> part_starts_;
  std::vector<Task> tasks_;
  std::vector<Slot> slots_;
  PooledVector<Buffer> buffers_;
  PooledVector<Lifetime> lifetimes_;
  MemoryPlan memory_;
  std::uint64_t binding_ = 0;
  std::uint64_t last_stamp_ = 0;

  // Of the task that is being bound.
  size_t current_ = 0;
  size_t buffers_taken_ = 0;
  SmallVector<Write, 1> earlier_writes_;
  /// An entry is listed only once it has a command.
  Entry pending_;
  std::optional<std::uint32_t> entry_;
};

}  // namespace brink
