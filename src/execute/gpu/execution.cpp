// Runs a binding. An inference queues all its actions and waits once.
//
// Each launch has a kernel object of its own, so only the arguments that have changed are set: none at the same sizes,
// except where a state's two buffers have changed places.
#include "execute/gpu/execution.h"

#include <chrono>
#include <cstring>

#include "base/numbers.h"
#include "execute/gpu/buffer_pool.h"
#include "execute/gpu/elementwise.h"

namespace brink::gpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint32_t kNoFault = UINT32_MAX;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// The elements from the lowest to the highest that a view touches, as a row, and the view's own place in them.
std::pair<View, int64_t> span_of(const View& view) {
  int64_t lowest = 0;
  int64_t highest = 0;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    (view.strides[axis] < 0 ? lowest : highest) += view.strides[axis] * (view.shape[axis] - 1);
  }
  return {View{view.at(lowest), view.type, {highest - lowest + 1}, {1}},
          -lowest * static_cast<int64_t>(size_of(view.type))};
}

View densely(const View& view) { return View::dense({}, view.type, view.shape, row_major(view.rank())); }

BufferPool* pool_in(Arena& arena, Context& context) {
  std::unique_ptr<DeviceMemory>& pool = arena.device_memory(&context);
  if (!pool) pool = std::make_unique<BufferPool>(context);
  return static_cast<BufferPool*>(pool.get());
}

}  // namespace

class GpuExecution final : public Execution {
 public:
  GpuExecution(const GpuBlock& loaded, const std::shared_ptr<Arena>& arena)
      : loaded_(&loaded),
        context_(&loaded.machine_->context()),
        arena_(arena),
        own_binder_(loaded.binder_ ? nullptr : loaded.make_binder()),
        binder_(loaded.binder_ ? loaded.binder_.get() : own_binder_.get()),
        temporaries_(pool_in(*arena, *context_)),
        constants_(*context_),
        queue_(context_->make_queue(loaded.machine_->is_timed)),
        kernels_(binder_->actions().size()) {
    for (size_t index = 0; index < loaded.initial_.size(); ++index) {
      const BlockState& state = loaded.block_.states[index];
      const auto allocate = [&] {
        return context_->allocate(state_bytes(index), format("a state {}", loaded.initial_[index]));
      };
      states_.push_back({allocate(), state.write != state.read ? allocate() : nullptr});
      GpuExecution::write_state(index, loaded.initial_[index].data());
    }
    if (!own_binder_) find_memory();
  }

  bool bind(TensorRefs inputs) override {
    if (!own_binder_) return false;
    const BlockPool::Scope scope(arena_->pool());
    if (!own_binder_->bind(inputs, temporaries_->bytes())) return false;
    own_report_.reset();
    generation_.reset();
    has_constants_ = false;
    return true;
  }

  Ints output_shape(size_t index) const override { return binder_->shape(loaded_->block_.outputs[index]); }
  std::span<const StepInfo> steps() override { return report().steps; }
  std::span<const Probe> probes() override { return report().probes; }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_seconds) override {
    Run run{inputs, outputs, step_seconds};
    if (step_seconds.empty()) return execute(run);
    const auto start = Clock::now();
    execute(run);
    step_seconds.back() += std::max(seconds_since(start) - run.busy_seconds, 0.0);
  }

  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    Run run{inputs, outputs, {}, &prober};
    execute(run);
  }

  void read_state(size_t index, std::byte* target) const override {
    read(*states_.at(index).present, 0, state_bytes(index), target);
  }
  void write_state(size_t index, const std::byte* source) override {
    write(*states_.at(index).present, 0, state_bytes(index), source);
  }

  void commit_state() override {
    for (StateBuffers& state : states_) {
      if (state.next) std::swap(state.present, state.next);
    }
  }

 private:
  struct StateBuffers {
    SharedBuffer present;
    /// Null for a state that never changes.
    SharedBuffer next;
  };

  /// A kernel object, and what its arguments are.
  struct BoundKernel {
    std::shared_ptr<const Module> module;
    std::unique_ptr<Kernel> kernel = {};
    std::uint64_t stamp = 0;
    SmallVector<std::uint64_t, 6> buffers = {};
  };

  struct Run {
    std::span<const std::byte* const> inputs;
    std::span<std::byte* const> outputs;
    std::span<double> step_seconds;
    Prober* prober = nullptr;
    size_t actions_done = 0;
    size_t probes_done = 0;
    /// How many of the last actions are still in the queue.
    size_t queued = 0;
    double busy_seconds = 0;
  };

  const GpuReport& report() {
    if (own_binder_ && !own_report_) own_report_ = own_binder_->gpu_report();
    return own_binder_ ? *own_report_ : loaded_->report_;
  }

  int64_t state_bytes(size_t index) const { return static_cast<int64_t>(loaded_->initial_[index].size_bytes()); }

  void find_memory() {
    generation_.reset();
    memory_.assign(binder_->buffer_count(), nullptr);
    may_fault_ = false;
    size_t constants = 0;
    for (std::int32_t buffer = 0; buffer < std::ssize(memory_); ++buffer) {
      if (!binder_->is_used(buffer)) continue;
      const GpuBinder::Storage& storage = binder_->storage(buffer);
      if (storage.shared != nullptr) {
        memory_[buffer] = storage.shared;
      } else if (storage.constant) {
        const auto bytes = static_cast<int64_t>(storage.constant.size_bytes());
        memory_[buffer] =
            &constants_.reserve(constants++, bytes, [&] { return format("a constant {}", storage.constant); });
      } else if (storage.is_for_faults) {
        memory_[buffer] = &fault_buffer();
        may_fault_ = true;
      } else {
        memory_[buffer] = &planned_buffer(buffer);
      }
    }
    generation_ = temporaries_->generation();
  }

  /// A tensor without elements, or a state, has no place in the plan. Until a state gets its own, any buffer will do.
  const Buffer& planned_buffer(std::int32_t buffer) {
    if (binder_->lifetime(buffer).bytes == 0) return fault_buffer();
    const MemoryPlan& plan = binder_->memory();
    const auto index = static_cast<size_t>(plan.offset(buffer));
    // The plan's spare bytes may be more than the device allows.
    const int64_t bytes = std::min(plan.buffer_bytes(index), context_->hardware().largest_buffer_bytes);
    return temporaries_->reserve(index, bytes, [&] { return binder_->describe_buffer(buffer); });
  }

  const Buffer& fault_buffer() {
    if (!faults_) {
      SharedBuffer buffer = context_->allocate(sizeof kNoFault, "a kernel's errors");
      write(*buffer, 0, sizeof kNoFault, &kNoFault);
      faults_ = std::move(buffer);
    }
    return *faults_;
  }

  void upload_constants() {
    for (std::int32_t buffer = 0; buffer < std::ssize(memory_); ++buffer) {
      if (memory_[buffer] == nullptr) continue;
      const Tensor& constant = binder_->storage(buffer).constant;
      if (constant && constant.size() > 0) {
        queue_->upload(constant.data(), *memory_[buffer], 0, static_cast<int64_t>(constant.size_bytes()), false);
      }
    }
  }

  /// Returns when the queue is empty, even if it throws: the driver has the caller's pointers until then.
  void execute(Run& run) {
    if (generation_ != temporaries_->generation()) find_memory();
    for (size_t index = 0; index < states_.size(); ++index) {
      memory_[loaded_->block_.states[index].read.index] = states_[index].present.get();
      memory_[binder_->next_state_buffer(index)] = states_[index].next.get();
    }
    for (size_t port = 0; port < run.outputs.size(); ++port) {
      const Tensor& known = binder_->known_outputs()[port];
      if (known && known.size() > 0) std::memcpy(run.outputs[port], known.data(), known.size_bytes());
    }
    try {
      if (!has_constants_) upload_constants();
      for (size_t list = 0; list < kernels_.size(); ++list) run_list(list, run);
      finish(run);
      visit_probes(run);
    } catch (...) {
      queue_->abandon();
      throw;
    }
    has_constants_ = true;
  }

  void run_list(size_t list, Run& run) {
    const std::vector<Action>& actions = binder_->actions()[list];
    if (kernels_[list].size() < actions.size()) kernels_[list].resize(actions.size());
    for (size_t index = 0; index < actions.size(); ++index, ++run.actions_done) {
      visit_probes(run);
      if (const auto* call = std::get_if<HostCall>(&actions[index])) {
        call_host(*call, run);
        continue;
      }
      try {
        enqueue(actions[index], kernels_[list][index], run);
      } catch (const Error& error) {
        throw with_context(error, binder_->describe_actions(list));
      }
      ++run.queued;
    }
  }

  void enqueue(const Action& action, BoundKernel& bound, const Run& run) {
    const bool is_watched =
        !run.step_seconds.empty() || run.prober != nullptr || run.actions_done + 1 == binder_->action_count();
    if (const auto* launch = std::get_if<Launch>(&action)) {
      set_arguments(*launch, bound);
      return queue_->launch(*bound.kernel, launch->sizes, is_watched);
    }
    const auto& [is_upload, port, view] = std::get<Transfer>(action);
    const Buffer& buffer = *memory_[view.address.buffer];
    if (is_upload) return queue_->upload(run.inputs[port], buffer, view.address.bytes, bytes_in(view), is_watched);
    queue_->download(buffer, view.address.bytes, run.outputs[port], bytes_in(view), is_watched);
  }

  void set_arguments(const Launch& launch, BoundKernel& bound) const {
    if (bound.stamp != launch.stamp) {
      // Within one step, the module tells the entry.
      if (bound.module != launch.module) bound = {launch.module, launch.module->make_kernel(launch.entry)};
      if (!launch.parameters.empty()) bound.kernel->set_value(launch.buffers.size(), launch.parameters);
      bound.buffers.resize(launch.buffers.size());
      bound.stamp = launch.stamp;
    }
    for (size_t index = 0; index < launch.buffers.size(); ++index) {
      const Buffer& buffer = *memory_[launch.buffers[index].buffer];
      if (bound.buffers[index] == buffer.id) continue;
      bound.kernel->set_buffer(index, buffer);
      bound.buffers[index] = buffer.id;
    }
  }

  void finish(Run& run) {
    if (run.queued == 0) return;
    seconds_.resize(run.step_seconds.empty() ? 0 : run.queued);
    queue_->finish(seconds_);
    for (size_t index = 0; index < seconds_.size(); ++index)
      charge(run, run.actions_done - run.queued + index, seconds_[index]);
    run.queued = 0;
    if (may_fault_) raise_fault();
  }

  void charge(Run& run, size_t action, double seconds) {
    run.step_seconds[report().action_steps[action]] += seconds;
    run.busy_seconds += seconds;
  }

  void raise_fault() {
    std::uint32_t fault = kNoFault;
    read(*faults_, 0, sizeof fault, &fault);
    if (fault == kNoFault) return;
    write(*faults_, 0, sizeof kNoFault, &kNoFault);
    throw InvalidModel("{}", binder_->fault_message(fault));
  }

  void visit_probes(Run& run) {
    if (run.prober == nullptr) return;
    const std::vector<ProbePlace>& places = report().places;
    for (; run.probes_done < places.size() && places[run.probes_done].after <= run.actions_done; ++run.probes_done) {
      finish(run);
      const ProbePlace& place = places[run.probes_done];
      const Prober::Write write = [&](const std::byte* source) { write_view(place.view, source); };
      run.prober->visit(
          run.probes_done, [&](std::byte* target) { read_view(place.view, target); },
          place.is_writable ? write : nullptr);
    }
  }

  void call_host(const HostCall& call, Run& run) {
    finish(run);
    const auto start = Clock::now();
    std::vector<Tensor> arguments = call.known;
    for (size_t index = 0; index < arguments.size(); ++index) {
      const View& view = call.inputs[index];
      if (!view.address) continue;
      Tensor stored(view.type, view.shape);
      read_view(view, stored.data());
      arguments[index] = converted(stored, binder_->element(call.node->inputs[index]));
    }
    const std::vector<Tensor> results = evaluate(*call.node, arguments);
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      write_view(call.outputs[index], converted(results[index], call.outputs[index].type).data());
    }
    if (!run.step_seconds.empty()) charge(run, run.actions_done, seconds_since(start));
  }

  void read(const Buffer& from, int64_t offset, int64_t bytes, void* to) const {
    if (bytes == 0) return;
    queue_->download(from, offset, to, bytes, true);
    queue_->finish({});
  }

  void write(const Buffer& to, int64_t offset, int64_t bytes, const void* from) {
    if (bytes == 0) return;
    queue_->upload(from, to, offset, bytes, true);
    queue_->finish({});
  }

  Tensor fetch(const View& row) const {
    Tensor elements(row.type, row.shape);
    read(*memory_[row.address.buffer], row.address.bytes, bytes_in(row), elements.data());
    return elements;
  }

  void read_view(const View& view, std::byte* target) const {
    if (view.size() == 0) return;
    const auto [row, start] = span_of(view);
    StridedCopy(view, densely(view)).run(fetch(row).data() + start, target);
  }

  /// What lies between the view's elements belongs to other tensors, and goes back as it was.
  void write_view(const View& view, const std::byte* source) {
    if (view.size() == 0) return;
    const auto [row, start] = span_of(view);
    Tensor elements = fetch(row);
    StridedCopy(densely(view), view).run(source, elements.data() + start);
    write(*memory_[row.address.buffer], row.address.bytes, bytes_in(row), elements.data());
  }

  const GpuBlock* loaded_;
  Context* context_;
  std::shared_ptr<Arena> arena_;
  /// Null where sizes are fixed.
  std::unique_ptr<GpuBinder> own_binder_;
  const GpuBinder* binder_;
  std::optional<GpuReport> own_report_;

  BufferPool* temporaries_;
  BufferPool constants_;
  std::vector<StateBuffers> states_;
  SharedBuffer faults_;
  /// By the binding's buffer. It holds while the temporaries are of this generation.
  std::vector<const Buffer*> memory_;
  std::optional<std::uint64_t> generation_;
  bool has_constants_ = false;
  bool may_fault_ = false;

  std::unique_ptr<Queue> queue_;
  /// As the binding's actions.
  std::vector<std::vector<BoundKernel>> kernels_;
  std::vector<double> seconds_;
};

GpuBlock::GpuBlock(Block block, std::vector<Tensor> initial, Machine& machine, std::shared_ptr<DeviceWeights> weights,
                   const UserKernels& user_kernels)
    : block_(std::move(block)),
      initial_(std::move(initial)),
      machine_(&machine),
      weights_(std::move(weights)),
      user_kernels_(&user_kernels) {
  if (block_.is_open) return;
  binder_ = make_binder();
  binder_->bind({}, 0);
  report_ = binder_->gpu_report();
  // The device has all that it needs of the weights.
  for (ValueInfo& value : block_.values) value.fact.constant = {};
}

std::unique_ptr<GpuBinder> GpuBlock::make_binder() const {
  return std::make_unique<GpuBinder>(block_, *machine_, *weights_, *user_kernels_);
}

std::unique_ptr<Execution> GpuBlock::instantiate(const std::shared_ptr<Arena>& arena) const {
  return std::make_unique<GpuExecution>(*this, arena);
}

}  // namespace brink::gpu
