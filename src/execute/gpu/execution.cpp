// Runs a GpuProgram.
#include <chrono>

#include "devices/gpu/program.h"
#include "execute/binding/loops.h"

namespace brink::gpu {
namespace {

constexpr std::uint32_t kNoFault = UINT32_MAX;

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

class GpuExecution final : public Execution {
 public:
  explicit GpuExecution(const GpuProgram& program)
      : program_(&program),
        queue_(program.context->make_queue(program.is_timed)),
        kernels_(program.commands.size()),
        seconds_(program.commands.size()) {
    for (const Slot& slot : program.slots) buffers_.push_back(program.context->allocate(slot.bytes, slot.purpose));
    for (const Block& block : program.blocks) {
      memory_.push_back(block.constant                 ? block.constant.get()
                        : block.slot < buffers_.size() ? buffers_[block.slot].get()
                                                       : nullptr);
    }
    std::vector<bool> is_state(program.blocks.size());
    for (size_t index = 0; index < program.states.size(); ++index) {
      const StateBlocks& state = program.states[index];
      is_state[state.present] = is_state[state.next] = true;
      GpuExecution::write_state(index, state.initial.data());
    }
    for (size_t index = 0; index < program.commands.size(); ++index) {
      if (const auto* launch = std::get_if<Launch>(&program.commands[index].work)) {
        kernels_[index] = make_kernel(*launch, is_state);
      }
    }
    if (!program.fault_messages.empty()) clear_fault();
  }

  std::span<const StepInfo> steps() override { return program_->step_infos; }
  std::span<const Probe> probes() override { return program_->probe_infos; }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_seconds) override {
    const bool is_timed = !step_seconds.empty();
    const auto start = is_timed ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
    run_commands(0, program_->commands.size(), inputs, outputs, is_timed);
    if (!is_timed) return;

    double busy = 0;
    for (size_t index = 0; index < seconds_.size(); ++index) {
      step_seconds[program_->commands[index].step] += seconds_[index];
      busy += seconds_[index];
    }
    const double whole = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    step_seconds.back() += std::max(whole - busy, 0.0);
  }

  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    size_t done = 0;
    for (size_t index = 0; index < program_->probe_places.size(); ++index) {
      const ProbePlace& place = program_->probe_places[index];
      run_commands(done, place.after, inputs, outputs, false);
      done = place.after;
      const Prober::Write write = [&](const std::byte* source) { write_view(place.view, source); };
      prober.visit(
          index, [&](std::byte* target) { read_view(place.view, target); }, place.is_writable ? write : nullptr);
    }
    run_commands(done, program_->commands.size(), inputs, outputs, false);
  }

  void read_state(size_t index, std::byte* target) const override {
    const StateBlocks& state = program_->states.at(index);
    read({state.present}, state.initial.size_bytes(), target);
  }

  void write_state(size_t index, const std::byte* source) override {
    const StateBlocks& state = program_->states.at(index);
    write({state.present}, state.initial.size_bytes(), source);
  }

  void commit_state() override {
    for (const StateBlocks& state : program_->states) std::swap(memory_[state.present], memory_[state.next]);
    for (const Binding& binding : state_bindings_) bind(binding);
  }

 private:
  struct Binding {
    Kernel* kernel;
    size_t argument;
    std::int32_t block;
  };

  void bind(const Binding& binding) const { binding.kernel->set_buffer(binding.argument, *memory_[binding.block]); }

  /// Each launch has a kernel object of its own, so its arguments are set once.
  std::unique_ptr<Kernel> make_kernel(const Launch& launch, const std::vector<bool>& is_state) {
    std::unique_ptr<Kernel> kernel = launch.module->make_kernel(launch.entry);
    size_t argument = 0;
    for (const std::int32_t block : launch.blocks) {
      const Binding binding{kernel.get(), argument++, block};
      bind(binding);
      if (is_state[block]) state_bindings_.push_back(binding);
    }
    if (!launch.parameters.empty()) kernel->set_value(argument, launch.parameters);
    return kernel;
  }

  void enqueue(size_t index, std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
               bool is_watched) {
    const auto& work = program_->commands[index].work;
    if (const auto* launch = std::get_if<Launch>(&work))
      return queue_->launch(*kernels_[index], launch->sizes, is_watched);
    const auto& [direction, port, address, bytes] = std::get<Transfer>(work);
    const Buffer& buffer = *memory_[address.buffer];
    if (direction == Transfer::Direction::to_device) {
      queue_->upload(inputs[port], buffer, address.bytes, bytes, is_watched);
    } else {
      queue_->download(buffer, address.bytes, outputs[port], bytes, is_watched);
    }
  }

  void run_commands(size_t begin, size_t end, std::span<const std::byte* const> inputs,
                    std::span<std::byte* const> outputs, bool is_timed) {
    if (begin == end) return;
    for (size_t index = begin; index < end; ++index) {
      try {
        enqueue(index, inputs, outputs, is_timed || index + 1 == end);
      } catch (const Error& error) {
        const StepInfo& step = program_->step_infos[program_->commands[index].step];
        throw with_context(error, step.origins.empty() ? "a " + step.op : describe(step.origins.front()));
      }
    }
    queue_->finish(is_timed ? std::span(seconds_) : std::span<double>());
    if (!program_->fault_messages.empty()) raise_fault();
  }

  void clear_fault() { write({program_->fault_block}, sizeof kNoFault, &kNoFault); }

  void raise_fault() {
    std::uint32_t fault = kNoFault;
    read({program_->fault_block}, sizeof fault, &fault);
    if (fault == kNoFault) return;
    clear_fault();
    throw InvalidModel("{}", program_->fault_messages.at(fault - 1));
  }

  void read(Address from, size_t bytes, void* to) const {
    if (bytes == 0) return;
    queue_->download(*memory_[from.buffer], from.bytes, to, bytes, true);
    queue_->finish({});
  }

  void write(Address to, size_t bytes, const void* from) {
    if (bytes == 0) return;
    queue_->upload(from, *memory_[to.buffer], to.bytes, bytes, true);
    queue_->finish({});
  }

  Tensor fetch(const View& row) const {
    Tensor elements(row.type, row.shape);
    read(row.address, elements.size_bytes(), elements.data());
    return elements;
  }

  static View densely(const View& view) { return View::dense({}, view.type, view.shape, row_major(view.rank())); }

  void read_view(const View& view, std::byte* target) const {
    const auto [row, start] = span_of(view);
    StridedCopy(view, densely(view)).run(fetch(row).data() + start, target);
  }

  /// What lies between the view's elements belongs to other tensors, and goes back as it was.
  void write_view(const View& view, const std::byte* source) {
    const auto [row, start] = span_of(view);
    Tensor elements = fetch(row);
    StridedCopy(densely(view), view).run(source, elements.data() + start);
    write(row.address, elements.size_bytes(), elements.data());
  }

  const GpuProgram* program_;
  std::unique_ptr<Queue> queue_;
  /// By slot.
  std::vector<SharedBuffer> buffers_;
  /// By block.
  std::vector<const Buffer*> memory_;
  // By command.
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<double> seconds_;
  std::vector<Binding> state_bindings_;
};

}  // namespace

std::unique_ptr<Execution> GpuProgram::instantiate(const std::shared_ptr<Arena>& /*arena*/) const {
  return std::make_unique<GpuExecution>(*this);
}

}  // namespace brink::gpu
