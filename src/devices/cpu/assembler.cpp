#include "devices/cpu/assembler.h"

#include <utility>

#include "plan/arena.h"

namespace brink::cpu {

int64_t Assembler::tasks_for(int64_t cycles) const {
  // Handing a task to another core, and moving its data there and back, is worth it from some microseconds on.
  constexpr int64_t kLeastCycles = 12'000;
  constexpr int64_t kMostPerThread = 4;
  const int64_t tasks = threads() == 1 ? 1 : std::clamp<int64_t>(cycles / kLeastCycles, 1, threads() * kMostPerThread);
  return tasks > threads() ? tasks / threads() * threads() : tasks;
}

Address Assembler::add_buffer(Buffer buffer) {
  buffers_.push_back(std::move(buffer));
  return {static_cast<std::int32_t>(buffers_.size() - 1)};
}

Address Assembler::external() { return add_buffer({}); }

View Assembler::constant(const Tensor& tensor) {
  return View::dense(add_buffer({tensor}), tensor.type(), tensor.shape(), row_major(tensor.rank()));
}

View Assembler::temporary(ElementType type, Ints shape, const Order& order) {
  const Address address = add_buffer({.bytes = checked_multiply(product(shape), static_cast<int64_t>(size_of(type)))});
  return View::dense(address, type, std::move(shape), order);
}

void Assembler::begin_step(StepInfo step) {
  step_ = std::move(step);
  step_index_.reset();
}

void Assembler::emit(std::string_view kernel, const std::vector<Address>& touched, Action action) {
  if (!step_index_) {
    step_index_ = program_->step_infos.size();
    program_->step_infos.push_back(step_);
  }
  StepInfo& step = current_step();
  if (!kernel.empty() && kernel != step.kernel) {
    if (step.kernel == "copy") step.bytes = step_.bytes;  // The copies only prepared for this kernel.
    step.kernel = kernel;
  }
  for (const Address address : touched) {
    if (!address) continue;
    Buffer& buffer = buffers_.at(address.buffer);
    buffer.last_action = program_->actions.size();
    if (!buffer.first_action) buffer.first_action = buffer.last_action;
  }
  program_->actions.emplace_back(std::move(action), *step_index_);
}

void Assembler::allow_bands(LineAction action, const std::vector<Address>& others) {
  const auto is_input = [&](Address other) { return other.buffer == action.input.address.buffer; };
  if (action.input.rank() == 4 && std::none_of(others.begin(), others.end(), is_input))
    line_actions_.emplace(program_->actions.size() - 1, std::move(action));
}

void Assembler::emit_lines(std::string_view kernel, LineAction action, std::vector<Address> others, int64_t cycles) {
  const int64_t images = action.output.shape[0];
  const Range lines{0, action.window.output};
  const int64_t parts = std::min(lines.size(), ceil_div(tasks_for(cycles), images));
  std::vector<Address> touched = others;
  touched.insert(touched.end(), {action.input.address, action.output.address});
  emit(kernel, touched, [=, run = action.run](const Frame& frame) {
    frame.pool.run(images * parts, [&](int64_t task, int thread) {
      run(frame, task / parts, lines.part(task % parts, parts), thread);
    });
  });
  allow_bands(std::move(action), others);
}

void Assembler::copy(const View& from, const View& to) {
  if (to.size() == 0 || from.coincides_with(to)) return;
  const bool is_first = !step_index_;
  emit(is_first ? "copy" : "", {from.address, to.address},
       [copy = StridedCopy(from, to), source = from.address, target = to.address,
        parts = tasks_for(to.size() / 2)](const Frame& frame) {
         frame.pool.run(parts, [&](int64_t part, int) {
           copy.run(frame.at<std::byte>(source), frame.at<std::byte>(target), part, parts);
         });
       });
  // A step that only copies is charged with what it copies: the parts of a Concat may already be in place.
  if (StepInfo& step = current_step(); step.kernel == "copy") {
    step.bytes = (is_first ? 0 : step.bytes) + 2 * static_cast<double>(to.size()) * size_of(to.type);
  }
}

void Assembler::reorder(const View& from, const View& to, StepInfo step) {
  StepInfo interrupted = std::exchange(step_, std::move(step));
  const auto interrupted_index = std::exchange(step_index_, std::nullopt);
  copy(from, to);
  step_ = std::move(interrupted);
  step_index_ = interrupted_index;
}

View Assembler::prepared(const std::string& key, const std::vector<View>& sources, ElementType type, int64_t count,
                         Prepare prepare) {
  constexpr size_t kMostSources = 4;
  using Pointers = std::array<const std::byte*, kMostSources>;
  if (std::all_of(sources.begin(), sources.end(),
                  [&](const View& view) { return !view.address || is_constant(view); })) {
    std::string full_key = key;
    std::vector<Tensor> tensors;
    Pointers pointers{};
    for (size_t i = 0; i < sources.size(); ++i) {
      const View& view = sources[i];
      if (!view.address) continue;
      full_key += format(" {}:{}{}+{}", i, view.shape, view.strides, view.address.bytes);
      pointers.at(i) = tensors.emplace_back(buffers_[view.address.buffer].constant).data() + view.address.bytes;
    }
    return constant(machine_->weights.get(full_key, tensors, [&] {
      Tensor result = machine_->weights.allocate(type, count);
      prepare(pointers, result.data());
      return result;
    }));
  }

  View result = temporary(type, {count}, {0});
  std::vector<Address> addresses;
  for (const View& view : sources) addresses.push_back(view.address);
  addresses.push_back(result.address);
  emit("", addresses, [addresses, prepare = std::move(prepare)](const Frame& frame) {
    Pointers pointers{};
    for (size_t i = 0; i + 1 < addresses.size(); ++i) pointers.at(i) = frame.at<std::byte>(addresses[i]);
    prepare(pointers, frame.at<std::byte>(addresses.back()));
  });
  return result;
}

void Assembler::add_probe(Probe probe, const View& view, bool is_writable, Action after_write) {
  probe.step = step_index_;
  program_->probe_infos.push_back(std::move(probe));
  program_->probe_places.push_back({view, program_->actions.size(), is_writable, std::move(after_write)});
}

/// A view that no later action reads may lie in arena memory that has been handed on.
void Assembler::drop_stale_probes() {
  std::vector<Probe> probes = std::exchange(program_->probe_infos, {});
  std::vector<ProbePlace> places = std::exchange(program_->probe_places, {});
  for (size_t i = 0; i < probes.size(); ++i) {
    const Buffer& buffer = buffers_.at(places[i].view.address.buffer);
    const bool is_held = buffer.bytes < 0 || (buffer.first_action && places[i].after <= buffer.last_action + 1);
    if (!is_held) continue;
    program_->probe_infos.push_back(std::move(probes[i]));
    program_->probe_places.push_back(std::move(places[i]));
  }
}

void Assembler::drop_if_unused(const View& view) {
  Buffer& buffer = buffers_.at(view.address.buffer);
  if (!buffer.first_action) buffer.constant = {};
}

bool Assembler::continues_chain(size_t action) const {
  const auto next = line_actions_.find(action);
  const auto first = line_actions_.find(action - 1);
  if (next == line_actions_.end() || first == line_actions_.end()) return false;
  const Buffer& between = buffers_[first->second.output.address.buffer];
  return between.bytes >= 0 && between.first_action == action - 1 && between.last_action == action &&
         can_share_bands(first->second, next->second, traits().cache_bytes);
}

void Assembler::add_chain(size_t first_action, BandChain chain) {
  // The actions take turns, so whatever one of them touches is needed during all.
  const size_t last_action = first_action + chain.size() - 1;
  for (Buffer& buffer : buffers_) {
    if (!buffer.first_action || *buffer.first_action > last_action || buffer.last_action < first_action) continue;
    buffer.first_action = std::min(*buffer.first_action, first_action);
    buffer.last_action = std::max(buffer.last_action, last_action);
  }
  for (size_t stage = 0; stage + 1 < chain.size(); ++stage) {
    const std::int32_t index = chain.buffer(stage);
    program_->banded.emplace_back(index, std::exchange(buffers_[index].bytes, chain.buffer_bytes(stage)));
  }
  program_->chains.emplace_back(std::move(chain), first_action);
}

void Assembler::find_chains() {
  constexpr size_t kLongest = 8;
  std::vector<bool> continues(program_->actions.size() + 1);
  for (const auto& [index, action] : line_actions_) continues[index] = continues_chain(index);
  for (size_t first = 0; first < program_->actions.size(); ++first) {
    if (!continues[first + 1]) continue;
    std::vector<LineAction> actions{line_actions_.at(first)};
    while (actions.size() < kLongest && continues[first + actions.size()])
      actions.push_back(line_actions_.at(first + actions.size()));
    BandChain chain(actions, threads(), traits().cache_bytes);
    const size_t count = chain.size();
    if (count > 1) add_chain(first, std::move(chain));
    first += count - 1;
  }
}

std::unique_ptr<CpuProgram> Assembler::finish(std::vector<StateLayout> states) {
  drop_stale_probes();
  find_chains();
  std::vector<Lifetime> lifetimes;
  for (std::int32_t index = 0; index < std::ssize(buffers_); ++index) {
    const Buffer& buffer = buffers_[index];
    if (!buffer.first_action) continue;
    if (buffer.constant) program_->constants.emplace_back(index, buffer.constant);
    if (buffer.bytes < 0) continue;
    program_->temporaries.emplace_back(index, 0);
    lifetimes.push_back({buffer.bytes, *buffer.first_action, buffer.last_action});
  }
  const ArenaPlan arena = plan_arena(lifetimes);
  for (size_t i = 0; i < lifetimes.size(); ++i) program_->temporaries[i].second = arena.offsets[i];
  program_->arena_bytes = arena.bytes;
  program_->buffer_count = buffers_.size();
  program_->states = std::move(states);
  return std::move(program_);
}

}  // namespace brink::cpu
