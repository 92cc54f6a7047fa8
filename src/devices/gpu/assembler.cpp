#include "devices/gpu/assembler.h"

#include <algorithm>
#include <utility>

namespace brink::gpu {

Assembler::Assembler(Machine& machine) : machine_(&machine) {
  program_->context = &machine.context();
  program_->is_timed = machine.is_timed;
}

void Assembler::begin_step(StepInfo step) {
  step_ = std::move(step);
  step_index_.reset();
}

void Assembler::interrupt(StepInfo step, const std::function<void()>& body) {
  StepInfo interrupted = std::exchange(step_, std::move(step));
  const auto index = std::exchange(step_index_, std::nullopt);
  body();
  step_ = std::move(interrupted);
  step_index_ = index;
}

size_t Assembler::step_index() {
  if (!step_index_) {
    step_index_ = program_->step_infos.size();
    program_->step_infos.push_back(step_);
  }
  return *step_index_;
}

void Assembler::label_step(const std::string& label) {
  if (step_index_) program_->step_infos[*step_index_].kernel = label;
}

View Assembler::add_memory(Memory::Kind kind, ElementType type, Ints shape, const Order& order, Tensor contents) {
  const int64_t count = product(shape);
  const int64_t bytes = checked_multiply(count, static_cast<int64_t>(size_of(type)));
  std::string purpose = format("a tensor {}{}", type, shape);
  if (count > INT32_MAX)
    throw Unsupported("the GPU cannot hold {}: it has 2^31 elements or more{}", purpose, memory_hint());
  // A constant may be only a source for the host, and never reach the device.
  if (kind != Memory::Kind::constant) machine_->context().require_buffer(bytes, purpose);
  if (kind == Memory::Kind::blank) contents = Tensor(type, shape);
  if (!step_.origins.empty()) purpose += " of " + describe(step_.origins.front());
  memory_.push_back({kind, bytes, std::move(contents), std::move(purpose)});
  program_->blocks.emplace_back();
  return View::dense({static_cast<std::int32_t>(memory_.size() - 1)}, type, std::move(shape), order);
}

View Assembler::temporary(ElementType type, Ints shape, const Order& order) {
  return add_memory(Memory::Kind::temporary, type, std::move(shape), order);
}

View Assembler::lasting(ElementType type, Ints shape) {
  const Order order = row_major(shape.size());
  return add_memory(Memory::Kind::lasting, type, std::move(shape), order);
}

View Assembler::constant(const Tensor& tensor) {
  return add_memory(Memory::Kind::constant, tensor.type(), tensor.shape(), row_major(tensor.rank()), tensor);
}

View Assembler::blank(ElementType type, Ints shape) {
  const Order order = row_major(shape.size());
  return add_memory(Memory::Kind::blank, type, std::move(shape), order);
}

std::byte* Assembler::host_data(const View& view) {
  Tensor& contents = memory_.at(view.address.buffer).contents;
  return contents ? contents.data() + view.address.bytes : nullptr;
}

bool Assembler::is_temporary(const View& view) const {
  return memory_.at(view.address.buffer).kind == Memory::Kind::temporary;
}

void Assembler::use(std::int32_t block) {
  Memory& memory = memory_.at(block);
  if (memory.contents && !program_->blocks[block].constant) {
    program_->blocks[block].constant = machine_->context().constant(
        {reinterpret_cast<const char*>(memory.contents.data()), memory.contents.size_bytes()});
    if (memory.kind == Memory::Kind::blank) memory.contents = {};
  }
  memory.last_command = program_->commands.size();
  if (!memory.first_command) memory.first_command = memory.last_command;
}

void Assembler::launch(const KernelVariant& kernel, WorkSizes sizes, std::initializer_list<Address> buffers,
                       std::string parameters) {
  Launch launch{machine_->module_of(kernel), kernel.entry != nullptr ? kernel.entry : kernel.name, std::move(sizes)};
  // Not every driver takes a null buffer.
  for (const Address& buffer : buffers) launch.blocks.push_back(buffer ? buffer.buffer : buffers.begin()->buffer);
  launch.parameters = std::move(parameters);
  emit(std::move(launch), kernel.name);
}

void Assembler::emit(Launch launch, const std::string& label) {
  for (const std::int32_t block : launch.blocks) use(block);
  program_->commands.push_back({std::move(launch), step_index()});
  label_step(label);
}

void Assembler::transfer(Transfer::Direction direction, size_t port, const View& dense) {
  if (dense.size() == 0) return;
  use(dense.address.buffer);
  program_->commands.push_back(
      {Transfer{direction, port, dense.address, dense.size() * size_of(dense.type)}, step_index()});
}

std::pair<int, Address> Assembler::fault(const std::string& message) {
  if (program_->fault_block < 0) program_->fault_block = lasting(ElementType::u32, {}).address.buffer;
  const Origin origin = step_.origins.empty() ? Origin{"", step_.op} : step_.origins.front();
  program_->fault_messages.push_back(format("{}: {}", describe(origin), message));
  return {static_cast<int>(program_->fault_messages.size()), {program_->fault_block}};
}

void Assembler::add_state(const Tensor& initial, Address present, Address next) {
  program_->states.push_back({initial, present.buffer, next.buffer});
}

void Assembler::add_probe(Probe probe, const View& view, bool is_writable) {
  // Whatever reads the value later keeps its memory alive. Otherwise it lasts at least until the next command.
  Memory& memory = memory_.at(view.address.buffer);
  if (memory.kind == Memory::Kind::temporary && !memory.first_command) return;
  memory.last_command = std::max(memory.last_command + 1, program_->commands.size()) - 1;
  probe.step = step_index_;
  program_->probe_infos.push_back(std::move(probe));
  program_->probe_places.push_back({view, program_->commands.size(), is_writable});
}

/// A tensor takes the smallest free buffer that holds it, or else makes the largest grow. Separate buffers stay below a
/// driver's limit for one allocation, which is often a quarter of the memory.
void Assembler::assign_slots() {
  std::vector<Slot>& slots = program_->slots;
  std::multimap<size_t, size_t> blocks_by_start;
  for (size_t block = 0; block < memory_.size(); ++block) {
    const Memory& memory = memory_[block];
    program_->blocks[block].slot = memory.kind == Memory::Kind::lasting ? slots.size() : SIZE_MAX;
    if (memory.kind == Memory::Kind::lasting) slots.push_back({memory.bytes, memory.purpose});
    if (memory.kind == Memory::Kind::temporary && memory.first_command)
      blocks_by_start.emplace(*memory.first_command, block);
  }

  std::multimap<size_t, size_t> busy_until;
  std::multimap<size_t, size_t> free_by_size;
  for (const auto& [start, block] : blocks_by_start) {
    for (auto busy = busy_until.begin(); busy != busy_until.end() && busy->first < start;
         busy = busy_until.erase(busy)) {
      free_by_size.emplace(slots[busy->second].bytes, busy->second);
    }
    const Memory& memory = memory_[block];
    size_t slot = slots.size();
    if (free_by_size.empty()) {
      slots.emplace_back();
    } else {
      auto chosen = free_by_size.lower_bound(memory.bytes);
      if (chosen == free_by_size.end()) --chosen;
      slot = chosen->second;
      free_by_size.erase(chosen);
    }
    if (memory.bytes > slots[slot].bytes) slots[slot] = {memory.bytes, memory.purpose};
    program_->blocks[block].slot = slot;
    busy_until.emplace(memory.last_command, slot);
  }
}

std::unique_ptr<GpuProgram> Assembler::finish() {
  assign_slots();
  program_->step_infos.push_back({.op = "Dispatch", .kernel = "host"});
  return std::move(program_);
}

}  // namespace brink::gpu
