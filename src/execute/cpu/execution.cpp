#include "execute/cpu/execution.h"

#include <chrono>
#include <cstring>
#include <numeric>

#include "base/memory.h"
#include "base/threads/cancellation.h"
#include "execute/binding/loops.h"
#include "execute/cpu/line_sums.h"

namespace brink::cpu {
namespace {

View row_major_like(const View& view) { return View::dense({}, view.type, view.shape, row_major(view.rank())); }
int64_t bytes_of(const StateLayout& state) {
  return state.value.size() * static_cast<int64_t>(size_of(state.value.type));
}

/// A state slides at least its own length before it is moved back, so a move costs no more than the appends did.
int64_t storage_bytes(const StateLayout& state) {
  const int64_t value = round_up(bytes_of(state), kAlignment);
  if (state.next_buffer) return 2 * value;
  return value + (state.appended_bytes == 0 ? 0 : round_up(bytes_of(state) + 2 * state.appended_bytes, kAlignment));
}

class CpuExecution final : public Execution {
 public:
  CpuExecution(const CpuBlock& loaded, std::shared_ptr<Arena> arena)
      : loaded_(&loaded),
        pool_(&loaded.machine->pool),
        arena_(std::move(arena)),
        own_binder_(loaded.fixed ? nullptr
                                 : std::make_unique<CpuBinder>(loaded.block, loaded.prepared, *loaded.machine)),
        binder_(loaded.fixed ? loaded.fixed.get() : own_binder_.get()),
        schedule_(&binder_->schedule()) {
    if (!loaded.fixed) return;
    find_addresses();
    int64_t state_bytes = 0;
    for (const StateLayout& state : schedule_->states) state_bytes += storage_bytes(state);
    state_memory_ = allocate_zeroed(state_bytes);
    std::byte* storage = state_memory_.get();
    for (const StateLayout& state : schedule_->states) {
      buffers_[state.value.address.buffer] = storage;
      if (state.next_buffer) buffers_[*state.next_buffer] = storage + storage_bytes(state) / 2;
      storage_.emplace_back(storage, storage_bytes(state));
      storage += storage_bytes(state);
      CpuExecution::write_state(storage_.size() - 1, loaded.initial_states[storage_.size() - 1].data());
    }
  }

  bool lend_states(std::span<const int64_t> capacities, Journal& journal) override {
    journal_ = &journal;
    return own_binder_ && own_binder_->set_capacities(capacities);
  }

  bool bind(TensorRefs inputs) override {
    if (!own_binder_) return false;
    const BlockPool::Scope scope(arena_->pool());
    if (own_binder_->bind(inputs, arena_->capacity())) is_ready_ = false;
    if (is_ready_) return false;
    report_.reset();
    find_addresses();
    arena_->pool().stock_up();
    return is_ready_ = true;
  }

  Ints output_shape(size_t index) const override { return binder_->shape(loaded_->block.outputs[index]); }
  std::span<const StepInfo> steps() override { return report().steps; }
  std::span<const Probe> probes() override { return report().probes; }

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
    auto next_chain = schedule_->chains.begin();
    for (size_t index = 0; index < schedule_->calls.size();) {
      throw_if_cancelled();
      if (next_chain != schedule_->chains.end() && next_chain->second == index) {
        const BandChain& chain = next_chain++->first;
        chain.run(frame, buffers_.size(), thread_buffers_, is_timed ? std::span(chain_seconds_) : std::span<double>());
        if (is_timed) share_out(lap(), index, chain.size(), step_seconds);
        index += chain.size();
      } else {
        const auto& [action, step] = schedule_->calls[index++];
        (*action)(frame);
        if (is_timed) step_seconds[step] += lap();
      }
    }
  }

  /// Runs the same kernels, but each over its whole picture, so that there is something to look at.
  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    frame_for(inputs, outputs);
    std::vector<std::byte*> buffers(buffers_.begin(), buffers_.end());
    for (size_t i = 0; i < schedule_->banded.size(); ++i) {
      const auto [buffer, bytes] = schedule_->banded[i];
      if (i == whole_pictures_.size()) whole_pictures_.push_back(allocate_zeroed(bytes));
      buffers[buffer] = whole_pictures_[i].get();
    }
    const Frame frame{buffers.data(), *pool_, journal_};
    size_t done = 0;
    const auto run_until = [&](size_t count) {
      const DenormalScope mode(frame.pool.denormals());
      while (done < count) (*schedule_->calls[done++].action)(frame);
    };
    for (size_t index = 0; index < report().places.size(); ++index) {
      const ProbePlace& place = report().places[index];
      run_until(place.after);
      const View dense = row_major_like(place.view);
      std::byte* value = frame.at<std::byte>(place.view.address);
      const auto read = [&](std::byte* target) { StridedCopy(place.view, dense).run(value, target); };
      const auto write = [&](const std::byte* source) {
        StridedCopy(dense, place.view).run(source, value);
        if (!place.summary) return;
        const LineSums sums{binder_->isa(), place.view, *place.summary};
        sums.compute(frame, sums.lines());
      };
      prober.visit(index, read, place.is_writable ? Prober::Write(write) : nullptr);
    }
    run_until(schedule_->calls.size());
  }

  void read_state(size_t index, std::byte* target) const override {
    const View& value = schedule_->states.at(index).value;
    if (value.size() > 0) StridedCopy(value, row_major_like(value)).run(buffers_[value.address.buffer], target);
  }

  void write_state(size_t index, const std::byte* source) override {
    const View& value = schedule_->states.at(index).value;
    if (value.size() > 0) StridedCopy(row_major_like(value), value).run(source, buffers_[value.address.buffer]);
  }

  /// Until now nothing has written over a state's present value, so a failed inference leaves it as it was.
  void commit_state() override {
    for (size_t index = 0; index < storage_.size(); ++index) {
      const StateLayout& state = schedule_->states[index];
      std::byte*& value = buffers_[state.value.address.buffer];
      if (state.next_buffer) std::swap(value, buffers_[*state.next_buffer]);
      if (state.appended_bytes == 0) continue;
      value += state.appended_bytes;
      const std::span<std::byte> storage = storage_[index];
      const auto bytes = static_cast<int64_t>(loaded_->initial_states[index].size_bytes());
      if (storage.data() + storage.size() - value < bytes + state.appended_bytes) {
        std::memmove(storage.data(), value, bytes);
        value = storage.data();
      }
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const BindingReport& report() {
    if (!report_) report_ = binder_->report();
    return *report_;
  }

  /// Divides the time of a chain among its steps, in proportion to what the threads spent on each.
  void share_out(double seconds, size_t first_call, size_t count, std::span<double> step_seconds) {
    const double total = std::accumulate(chain_seconds_.begin(), chain_seconds_.end(), 0.0);
    for (size_t i = 0; i < chain_seconds_.size() && total > 0; ++i) {
      step_seconds[schedule_->calls[first_call + i % count].step] +=
          seconds * std::exchange(chain_seconds_[i], 0) / total;
    }
  }

  /// After each binding.
  void find_addresses() {
    placed_at_ = nullptr;
    whole_pictures_.clear();
    buffers_.resize(binder_->buffer_count());
    for (std::int32_t buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
      if (binder_->is_used(buffer)) buffers_[buffer] = const_cast<std::byte*>(binder_->host_data(buffer));
    }
    const auto threads = static_cast<size_t>(pool_->threads());
    for (const auto& [chain, first] : schedule_->chains) {
      thread_buffers_.resize(threads * buffers_.size());
      chain_seconds_.resize(std::max(chain_seconds_.size(), threads * chain.size()));
    }
    place_temporaries();
  }

  /// Another block may have made the arena grow.
  void place_temporaries() {
    std::byte* const start = arena_->reserve(binder_->memory().bytes());
    if (std::exchange(placed_at_, start) == start) return;
    for (std::int32_t buffer = binder_->output_buffer(0); buffer < std::ssize(buffers_); ++buffer) {
      if (binder_->is_temporary(buffer)) buffers_[buffer] = start + binder_->memory().offset(buffer);
    }
  }

  Frame frame_for(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) {
    place_temporaries();
    const ValueIds& ports = loaded_->block.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) buffers_[ports[i].index] = const_cast<std::byte*>(inputs[i]);
    std::copy(outputs.begin(), outputs.end(), buffers_.begin() + binder_->output_buffer(0));
    return {buffers_.data(), *pool_, journal_};
  }

  const CpuBlock* loaded_;
  ThreadPool* pool_;
  Journal* journal_ = nullptr;
  std::shared_ptr<Arena> arena_;
  std::unique_ptr<CpuBinder> own_binder_;
  const CpuBinder* binder_;
  const Schedule* schedule_;
  /// Whether the rest agrees with the binding. Memory may run out on the way.
  bool is_ready_ = false;
  const std::byte* placed_at_ = nullptr;
  PooledVector<std::byte*> buffers_;
  PooledVector<std::byte*> thread_buffers_;
  PooledVector<double> chain_seconds_;
  std::shared_ptr<std::byte> state_memory_;
  /// By state.
  std::vector<std::span<std::byte>> storage_;
  std::optional<BindingReport> report_;
  /// For run_probed(), in place of the banded buffers.
  std::vector<std::shared_ptr<std::byte>> whole_pictures_;
};

}  // namespace

CpuBlock::CpuBlock(Block source, std::vector<Tensor> initial, Machine& for_machine, PackedWeights& packed)
    : machine(&for_machine),
      block(std::move(source)),
      initial_states(std::move(initial)),
      prepared(prepare_weights(block, for_machine.traits, packed)) {
  if (block.is_open) return;
  fixed = std::make_unique<CpuBinder>(block, prepared, for_machine);
  fixed->bind({}, 0);
}

std::unique_ptr<Execution> CpuBlock::instantiate(const std::shared_ptr<Arena>& arena) const {
  return std::make_unique<CpuExecution>(*this, arena);
}

}  // namespace brink::cpu
