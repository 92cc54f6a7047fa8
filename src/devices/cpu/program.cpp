#include "devices/cpu/program.h"

#include <chrono>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/memory.h"
#include "base/threads/cancellation.h"

namespace brink::cpu {
namespace {

View row_major_like(const View& view) { return View::dense({}, view.type, view.shape, row_major(view.rank())); }

int64_t bytes_of(const StateLayout& state) { return static_cast<int64_t>(state.initial.size_bytes()); }

/// A history slides at least its own length before it is moved back, so a move costs no more than the appends did.
int64_t storage_bytes(const StateLayout& state) {
  const int64_t value = round_up(bytes_of(state), kAlignment);
  if (state.next_buffer) return 2 * value;
  return value + (state.appended_bytes == 0 ? 0 : round_up(bytes_of(state) + 2 * state.appended_bytes, kAlignment));
}

class CpuExecution final : public Execution {
 public:
  CpuExecution(const CpuProgram& program, std::shared_ptr<Arena> arena)
      : program_(&program), arena_(std::move(arena)), buffers_(program.buffer_count) {
    int64_t state_bytes = 0;
    for (const StateLayout& state : program.states) state_bytes += storage_bytes(state);
    state_memory_ = allocate_zeroed(state_bytes);
    for (const auto& [buffer, tensor] : program.constants) buffers_[buffer] = const_cast<std::byte*>(tensor.data());
    place_temporaries();

    const auto threads = static_cast<size_t>(program.pool->threads());
    for (const auto& [chain, first] : program.chains) {
      thread_buffers_.resize(threads * buffers_.size());
      chain_seconds_.resize(std::max(chain_seconds_.size(), threads * chain.size()));
    }

    std::byte* storage = state_memory_.get();
    for (const StateLayout& state : program.states) {
      buffers_[state.value.address.buffer] = storage;
      if (state.next_buffer) buffers_[*state.next_buffer] = storage + storage_bytes(state) / 2;
      storage_.emplace_back(storage, storage_bytes(state));
      storage += storage_bytes(state);
      readers_.emplace_back(state.value, row_major_like(state.value));
      writers_.emplace_back(row_major_like(state.value), state.value);
      CpuExecution::write_state(storage_.size() - 1, state.initial.data());
    }
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_seconds) override {
    const Frame frame = frame_for(inputs, outputs);
    const DenormalScope mode(frame.pool.denormals());
    const bool is_timed = !step_seconds.empty();
    auto before = is_timed ? Clock::now() : Clock::time_point();
    const auto lap = [&] {
      const auto start = std::exchange(before, Clock::now());
      return std::chrono::duration<double>(before - start).count();
    };
    auto next_chain = program_->chains.begin();
    for (size_t index = 0; index < program_->actions.size();) {
      throw_if_cancelled();
      if (next_chain != program_->chains.end() && next_chain->second == index) {
        const BandChain& chain = next_chain++->first;
        chain.run(frame, buffers_.size(), thread_buffers_, is_timed ? chain_seconds_ : std::span<double>());
        if (is_timed) share_out(lap(), index, chain.size(), step_seconds);
        index += chain.size();
      } else {
        const auto& [action, step] = program_->actions[index++];
        action(frame);
        if (is_timed) step_seconds[step] += lap();
      }
    }
  }

  /// Runs the same kernels, but each over its whole picture, so that there is something to look at.
  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    frame_for(inputs, outputs);
    std::vector<std::byte*> buffers = buffers_;
    for (size_t i = 0; i < program_->banded.size(); ++i) {
      const auto [buffer, bytes] = program_->banded[i];
      if (i == whole_pictures_.size()) whole_pictures_.push_back(allocate_zeroed(bytes));
      buffers[buffer] = whole_pictures_[i].get();
    }
    const Frame frame{buffers.data(), *program_->pool};
    size_t done = 0;
    const auto run_until = [&](size_t count) {
      const DenormalScope mode(frame.pool.denormals());
      while (done < count) program_->actions[done++].first(frame);
    };
    for (size_t index = 0; index < program_->probe_places.size(); ++index) {
      const ProbePlace& place = program_->probe_places[index];
      run_until(place.after);
      const View dense = row_major_like(place.view);
      std::byte* value = frame.at<std::byte>(place.view.address);
      const auto read = [&](std::byte* target) { StridedCopy(place.view, dense).run(value, target); };
      const auto write = [&](const std::byte* source) {
        StridedCopy(dense, place.view).run(source, value);
        if (place.after_write) place.after_write(frame);
      };
      prober.visit(index, read, place.is_writable ? Prober::Write(write) : nullptr);
    }
    run_until(program_->actions.size());
  }

  void read_state(size_t index, std::byte* target) const override {
    const View& value = program_->states.at(index).value;
    if (value.size() > 0) readers_[index].run(buffers_[value.address.buffer], target);
  }

  void write_state(size_t index, const std::byte* source) override {
    const View& value = program_->states.at(index).value;
    if (value.size() > 0) writers_[index].run(source, buffers_[value.address.buffer]);
  }

  /// Until now nothing has written over a state's present value, so a failed inference leaves it as it was.
  void commit_state() override {
    for (size_t index = 0; index < storage_.size(); ++index) {
      const StateLayout& state = program_->states[index];
      std::byte*& value = buffers_[state.value.address.buffer];
      if (state.next_buffer) std::swap(value, buffers_[*state.next_buffer]);
      if (state.appended_bytes == 0) continue;
      value += state.appended_bytes;
      const std::span<std::byte> storage = storage_[index];
      if (storage.data() + storage.size() - value < bytes_of(state) + state.appended_bytes) {
        std::memmove(storage.data(), value, bytes_of(state));
        value = storage.data();
      }
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Divides the time of a chain among its steps, in proportion to what the threads spent on each.
  void share_out(double seconds, size_t first_action, size_t count, std::span<double> step_seconds) {
    const double total = std::accumulate(chain_seconds_.begin(), chain_seconds_.end(), 0.0);
    for (size_t i = 0; i < chain_seconds_.size() && total > 0; ++i) {
      step_seconds[program_->actions[first_action + i % count].second] +=
          seconds * std::exchange(chain_seconds_[i], 0) / total;
    }
  }

  /// Another program may have made the arena grow, or the user may have released it.
  void place_temporaries() {
    std::byte* const start = arena_->reserve(program_->arena_bytes);
    if (std::exchange(placed_at_, start) == start) return;
    for (const auto& [buffer, offset] : program_->temporaries) buffers_[buffer] = start + offset;
  }

  Frame frame_for(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) {
    place_temporaries();
    for (size_t i = 0; i < inputs.size(); ++i) buffers_[i] = const_cast<std::byte*>(inputs[i]);
    std::copy(outputs.begin(), outputs.end(), buffers_.begin() + std::ssize(inputs));
    return {buffers_.data(), *program_->pool};
  }

  const CpuProgram* program_;
  std::shared_ptr<Arena> arena_;
  const std::byte* placed_at_ = nullptr;
  std::shared_ptr<std::byte> state_memory_;
  std::vector<std::byte*> buffers_;
  std::vector<std::byte*> thread_buffers_;
  std::vector<double> chain_seconds_;
  /// For run_probed(), in place of the banded buffers.
  std::vector<std::shared_ptr<std::byte>> whole_pictures_;
  std::vector<std::span<std::byte>> storage_;
  /// By state. Made once, so that moving the state to the plan of other shapes allocates nothing.
  std::vector<StridedCopy> readers_;
  std::vector<StridedCopy> writers_;
};

}  // namespace

std::unique_ptr<Execution> CpuProgram::instantiate(const std::shared_ptr<Arena>& arena) const {
  return std::make_unique<CpuExecution>(*this, arena);
}

}  // namespace brink::cpu
