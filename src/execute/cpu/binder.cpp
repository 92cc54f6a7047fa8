#include "execute/cpu/binder.h"

#include <algorithm>
#include <cstring>

#include "execute/binding/movement.h"
#include "execute/cpu/bind.h"

namespace brink::cpu {
namespace {

/// For whatever has no kernel. This allocates as it runs, and the counters call it "reference".
void bind_reference(CpuBinder& binder, const Node& node) {
  SmallVector<View, 2> inputs;
  Addresses outputs;
  for (const ValueId input : node.inputs) inputs.push_back(binder.dense_view(input));
  for (const ValueId output : node.outputs) outputs.push_back(binder.dense_output(output).address);
  Addresses touched = outputs;
  for (const View& input : inputs) touched.push_back(input.address);
  binder.emit("reference", touched, [inputs, outputs, &node](const Frame& frame) {
    std::vector<Tensor> tensors;
    for (const View& input : inputs) {
      tensors.push_back(input.address ? Tensor::wrap(input.type, input.shape, frame.at<std::byte>(input.address))
                                      : Tensor());
    }
    const std::vector<Tensor> results = evaluate(node, tensors);
    for (size_t i = 0; i < results.size(); ++i) {
      std::memcpy(frame.at<std::byte>(outputs[i]), results[i].data(), results[i].size_bytes());
    }
  });
}

}  // namespace

CpuBinder::CpuBinder(const Block& block, std::span<const PreparedWeights> prepared, const Machine& machine)
    : Binder(block, {.slides_states = true}), machine_(&machine), prepared_(prepared), actions_(task_count()) {
  for (size_t index = 0; index < block.states.size(); ++index) {
    const BlockState& state = block.states[index];
    StateLayout& layout = schedule_.states.emplace_back();
    layout.value = View::dense({state.read.index}, element(state.read), shape(state.read), row_major(rank(state.read)));
    if (state.sliding) {
      windows_.emplace(state.sliding->window, index);
    } else if (state.write != state.read) {
      layout.next_buffer = next_state_buffer(index);
    }
  }
}

int64_t CpuBinder::tasks_for(int64_t cycles) const {
  // Handing a task to another core, and moving its data there and back, is worth it from some microseconds on.
  constexpr int64_t kLeastCycles = 12'000;
  constexpr int64_t kMostPerThread = 4;
  const int64_t tasks = threads() == 1 ? 1 : std::clamp<int64_t>(cycles / kLeastCycles, 1, threads() * kMostPerThread);
  return tasks > threads() ? tasks / threads() * threads() : tasks;
}

const PreparedWeights* CpuBinder::prepared() const {
  const PreparedWeights& weights = prepared_[current_task()];
  return weights.is_empty() ? nullptr : &weights;
}

bool CpuBinder::bind_step(const Step& step) {
  if (bind_movement(*this, step)) return true;
  for (const auto family :
       {bind_attention, bind_custom, bind_convolution, bind_matmul, bind_dynamic, bind_vector_elementwise}) {
    if (family(*this, step)) return true;
  }
  if (step.nodes.size() > 1) return false;
  for (const auto family : {bind_scalar_elementwise, bind_indexing, bind_resampling, bind_reduction, bind_recurrent,
                            bind_integer_elementwise, bind_integer_resampling, bind_trees}) {
    if (family(*this, step)) return true;
  }
  bind_reference(*this, step.node());
  return true;
}

std::optional<View> CpuBinder::place_of(ValueId value, const Order& order) {
  const auto window = windows_.find(value);
  if (window == windows_.end()) return Binder::place_of(value, order);
  const BlockState& state = block().states[window->second];
  const size_t axis = state.sliding.value().axis;
  StateLayout& layout = schedule_.states[window->second];
  View place = View::dense(layout.value.address, layout.value.type, shape(value), with_outermost(order, axis));
  layout.value = place.sliced(axis, 0, layout.value.shape[axis]);
  layout.appended_bytes = (place.size() - layout.value.size()) * static_cast<int64_t>(size_of(place.type));
  set_view(state.read, layout.value);
  return place;
}

void CpuBinder::emit(const Label& kernel, const Addresses& touched, Action action) {
  add_command(kernel, touched);
  actions_[current_task()].push_back({std::move(action)});
}

void CpuBinder::allow_bands(LineAction action, const Addresses& others) {
  const auto is_input = [&](Address other) { return other.buffer == action.input.address.buffer; };
  if (action.input.rank() == 4 && std::none_of(others.begin(), others.end(), is_input)) {
    actions_[current_task()].back().lines.push_back(std::move(action));
  }
}

void CpuBinder::emit_lines(const Label& kernel, LineAction action, const Addresses& others, int64_t cycles) {
  const int64_t images = action.output.shape[0];
  const Range lines{0, action.window.output};
  const int64_t parts = std::min(lines.size(), ceil_div(tasks_for(cycles), images));
  Addresses touched = others;
  touched.insert(touched.end(), {action.input.address, action.output.address});
  emit(kernel, touched, [=, run = action.run](const Frame& frame) {
    frame.pool.run(images * parts, [&](int64_t task, int thread) {
      run(frame, task / parts, lines.part(task % parts, parts), thread);
    });
  });
  allow_bands(std::move(action), others);
}

void CpuBinder::emit_copy(const View& from, const View& to) {
  emit("", {from.address, to.address},
       [copy = StridedCopy(from, to), source = from.address, target = to.address,
        parts = tasks_for(to.size() / 2)](const Frame& frame) {
         frame.pool.run(parts, [&](int64_t part, int) {
           copy.run(frame.at<std::byte>(source), frame.at<std::byte>(target), part, parts);
         });
       });
}

Address CpuBinder::pack_in_each_run(PackJob job) {
  const Address packed = temporary(job.type, {job.count}, {0}).address;
  emit("", {job.weights, job.bias, packed},
       [weights = job.weights, bias = job.bias, pack = std::move(job.pack), packed](const Frame& frame) {
         pack(frame.at<std::byte>(weights), frame.at<std::byte>(bias), frame.at<std::byte>(packed));
       });
  return packed;
}

void CpuBinder::end_binding() {
  schedule_.calls.clear();
  links_.clear();
  size_t first_step = 0;
  for (size_t task = 0; task < actions_.size(); first_step += entry_count(task++)) {
    const Command* command = commands(task).data();
    for (const BoundAction& action : actions_[task]) {
      schedule_.calls.push_back({&action.whole, first_step + command->entry});
      links_.push_back({action.lines.empty() ? nullptr : action.lines.data(), command++});
    }
  }
  find_chains();
}

bool CpuBinder::continues_chain(size_t call) {
  if (call >= links_.size() || links_[call - 1].lines == nullptr || links_[call].lines == nullptr) return false;
  const std::int32_t between = links_[call - 1].lines->output.address.buffer;
  return is_temporary(between) && lifetimes()[between].first == call - 1 && lifetimes()[between].last == call &&
         can_share_bands(*links_[call - 1].lines, *links_[call].lines, traits().cache_bytes);
}

void CpuBinder::add_chain(size_t first_call, BandChain chain) {
  // The actions take turns, so whatever one of them touches is needed during all.
  for (const Link& link : std::span(links_).subspan(first_call, chain.size())) {
    for (const std::int32_t buffer : link.command->buffers) {
      Lifetime& lifetime = lifetimes()[buffer];
      lifetime = {lifetime.bytes, std::min(lifetime.first, first_call),
                  std::max(lifetime.last, first_call + chain.size() - 1)};
    }
  }
  for (size_t stage = 0; stage + 1 < chain.size(); ++stage) {
    const std::int32_t buffer = chain.buffer(stage);
    schedule_.banded.emplace_back(buffer, std::exchange(lifetimes()[buffer].bytes, chain.buffer_bytes(stage)));
  }
  schedule_.chains.emplace_back(std::move(chain), first_call);
}

void CpuBinder::find_chains() {
  constexpr size_t kLongest = 8;
  schedule_.chains.clear();
  schedule_.banded.clear();
  for (size_t first = 0; first < links_.size(); ++first) {
    if (!continues_chain(first + 1)) continue;
    PooledVector<LineAction> actions{*links_[first].lines};
    while (actions.size() < kLongest && continues_chain(first + actions.size()))
      actions.push_back(*links_[first + actions.size()].lines);
    BandChain chain(actions, threads(), traits().cache_bytes);
    const size_t count = chain.size();
    if (count > 1) add_chain(first, std::move(chain));
    first += count - 1;
  }
}

}  // namespace brink::cpu
