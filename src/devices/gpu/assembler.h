#pragma once

#include "execute/gpu/machine.h"
#include "devices/gpu/program.h"

namespace brink::gpu {

/// Collects the commands of a program, and finds memory for their tensors.
class Assembler {
 public:
  explicit Assembler(Machine& machine);

  Machine& machine() const { return *machine_; }
  ElementType real() const { return machine_->real; }

  /// The commands that follow belong to this step. A step without commands is dropped.
  void begin_step(StepInfo step);
  /// Runs `body` as a step of its own, in the middle of the current one.
  void interrupt(StepInfo step, const std::function<void()>& body);

  /// Memory from the first command that names it to the last.
  View temporary(ElementType type, Ints shape, const Order& order);
  /// Row-major memory that keeps its contents between runs.
  View lasting(ElementType type, Ints shape);
  /// As it is. It goes to the device when a command first names it.
  View constant(const Tensor& tensor);
  /// A row-major constant of zeros, which the host may fill until a command names it.
  View blank(ElementType type, Ints shape);
  /// Null unless the view is of a constant that the host has.
  std::byte* host_data(const View& view);
  bool is_temporary(const View& view) const;

  /// Launches one of brink's kernels. A buffer without an address stands for one that the kernel will not use.
  template <class Parameters>
  void launch(const KernelVariant& kernel, WorkSizes sizes, std::initializer_list<Address> buffers,
              const Parameters& parameters) {
    launch(kernel, std::move(sizes), buffers,
           std::string(reinterpret_cast<const char*>(&parameters), sizeof parameters));
  }
  void launch(const KernelVariant& kernel, WorkSizes sizes, std::initializer_list<Address> buffers,
              std::string parameters);
  /// `label` is what the counters call the kernel.
  void emit(Launch launch, const std::string& label);
  void transfer(Transfer::Direction direction, size_t port, const View& dense);
  /// Names the current step's kernel. Otherwise it has the name of its last launch.
  void label_step(const std::string& label);

  /// What a kernel passes to report() for the host to raise `message` of the current step, and the buffer for that.
  std::pair<int, Address> fault(const std::string& message);
  void add_state(const Tensor& initial, Address present, Address next);
  /// Says that `view` holds the probe's value now that the current step has run.
  void add_probe(Probe probe, const View& view, bool is_writable);

  std::unique_ptr<GpuProgram> finish();

 private:
  struct Memory {
    enum class Kind : std::uint8_t { temporary, lasting, constant, blank };

    Kind kind;
    int64_t bytes;
    Tensor contents = {};
    std::string purpose = {};
    std::optional<size_t> first_command = {};
    size_t last_command = 0;
  };

  View add_memory(Memory::Kind kind, ElementType type, Ints shape, const Order& order, Tensor contents = {});
  void use(std::int32_t block);
  size_t step_index();
  void assign_slots();

  Machine* machine_;
  std::unique_ptr<GpuProgram> program_ = std::make_unique<GpuProgram>();
  /// By block.
  std::vector<Memory> memory_;
  StepInfo step_;
  /// Where the current step is in the program, once it has a command.
  std::optional<size_t> step_index_;
};

}  // namespace brink::gpu
