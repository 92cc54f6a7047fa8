#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/threads/thread_pool.h"
#include "compile/graph_steps.h"
#include "extension/device/graph_table.h"
#include "extension/device/plugin.h"

namespace brink::extension {
namespace {

/// An opened device, and the way to call it.
class Connection {
 public:
  Connection(const DevicePlugin& plugin, const DeviceOptions& options)
      : table(*plugin.table), path_(plugin.library.path()) {
    if (table.open == nullptr) return;
    std::vector<ops::CustomAttribute> settings;
    for (const auto& [key, value] : options.settings) settings.push_back(ops::CustomAttribute::parsed(key, value));
    const c::AttributeTable attributes(settings);
    const brink_device_options given{sizeof(brink_device_options),
                                     options.threads > 0 ? options.threads : usable_cores(), attributes.view()};
    call("cannot be opened", [&](brink_error* error) { return table.open(&given, &device, error); });
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { release(table.close, device); }

  /// One at a time. Throws what the plugin reports.
  void call(std::string_view failure, const std::function<brink_status(brink_error*)>& function) const {
    const std::lock_guard lock(mutex);
    c::ErrorSink errors;
    if (function(&errors) != BRINK_OK) fail(failure, errors.message());
  }
  void release(void (*destroy)(void*), void* object) const {
    const std::lock_guard lock(mutex);
    if (destroy != nullptr) destroy(object);
  }
  [[noreturn]] void fail(std::string_view failure, std::string_view why) const {
    throw Unsupported("the device {} from {} {}: {}", table.name, path_, failure, why);
  }

  const brink_device& table;
  void* device = nullptr;
  mutable std::mutex mutex;

 private:
  std::string path_;
};

class PluginProgram final : public LoadedBlock {
 public:
  PluginProgram(const Connection& to_device, Graph piece)
      : connection_(&to_device), graph_(std::move(piece)), table_(graph_) {
    brink_program compiled{.struct_size = sizeof(brink_program)};
    connection_->call("cannot compile its piece", [&](brink_error* error) {
      return connection_->table.compile(connection_->device, &table_.view(), &compiled, error);
    });
    state_ = {compiled.state, [to = connection_](void* program) { to->release(to->table.destroy_program, program); }};
    if (compiled.step_count == 0 || compiled.steps == nullptr) connection_->fail("is at fault", "it lists no steps");
    for (const brink_step* step : std::span(compiled.steps, compiled.step_count)) add_step(step);
    steps_.push_back({.op = "Dispatch", .kernel = "host"});
  }

  std::span<const StepInfo> steps() const { return steps_; }
  std::span<const Probe> probes() const { return probes_; }
  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& /*arena*/) const override;
  const brink_graph& view() const { return table_.view(); }
  const Connection& connection() const { return *connection_; }
  void* state() const { return state_.get(); }
  std::optional<size_t> probe_of_step(size_t step) const {
    return step < probe_by_step_.size() ? probe_by_step_[step] : std::nullopt;
  }

 private:
  bool is_sound(const brink_step* step) const {
    if (step == nullptr || !BRINK_HAS_FIELD(brink_step, step, value) || step->kernel == nullptr) return false;
    if (!c::type_with_code(step->precision) || step->value >= std::ssize(table_.values())) return false;
    if (step->node_count == 0) return step->value >= 0;
    return step->nodes != nullptr && std::all_of(step->nodes, step->nodes + step->node_count, [&](std::int32_t node) {
             return node >= 0 && node < std::ssize(graph_.nodes());
           });
  }

  void add_step(const brink_step* step) {
    if (!is_sound(step)) {
      connection_->fail("is at fault",
                        format("its step {} lacks a field, or has an index out of range", steps_.size()));
    }
    std::vector<const Node*> nodes;
    for (size_t i = 0; i < step->node_count; ++i) nodes.push_back(&graph_.nodes()[step->nodes[i]]);
    const ValueId value = step->value >= 0 ? table_.values()[step->value] : ValueId{};
    const bool is_shown = value && !nodes.empty();
    probe_by_step_.push_back(is_shown ? std::optional(probes_.size()) : std::nullopt);
    if (is_shown) probes_.push_back(probe_of(graph_, value, steps_.size()));
    steps_.push_back(nodes.empty() ? move_step(kTransferOp, graph_, value, step->kernel)
                                   : step_of(graph_, nodes, step->kernel));
    steps_.back().precision = c::type_with_code(step->precision).value_or(ElementType::f32);
  }

  const Connection* connection_;
  Graph graph_;
  GraphTable table_;
  std::vector<StepInfo> steps_;
  std::vector<Probe> probes_;
  std::vector<std::optional<size_t>> probe_by_step_;
  /// Last, so that it goes while the graph is still there.
  std::shared_ptr<void> state_;
};

class PluginExecution final : public Execution, private brink_run {
 public:
  explicit PluginExecution(const PluginProgram& program)
      : brink_run{}, program_(&program), connection_(&program.connection()), state_(program.state()) {
    const brink_graph& graph = program.view();
    for (size_t i = 0; i < graph.input_count; ++i) inputs_.push_back(graph.values[graph.inputs[i]]);
    for (size_t i = 0; i < graph.output_count; ++i) outputs_.push_back(graph.values[graph.outputs[i]]);
    if (connection_->table.create_execution == nullptr) return;
    connection_->call("cannot make a request", [&](brink_error* errors) {
      return connection_->table.create_execution(program.state(), &state_, errors);
    });
  }
  PluginExecution(const PluginExecution&) = delete;
  PluginExecution& operator=(const PluginExecution&) = delete;
  ~PluginExecution() override {
    if (connection_->table.create_execution != nullptr)
      connection_->release(connection_->table.destroy_execution, state_);
  }

  std::span<const StepInfo> steps() override { return program_->steps(); }
  std::span<const Probe> probes() override { return program_->probes(); }

  void run(std::span<const std::byte* const> sources, std::span<std::byte* const> targets,
           std::span<double> seconds) override {
    prober_ = nullptr;
    if (seconds.empty()) return call(sources, targets, nullptr);
    const double before = std::accumulate(seconds.begin(), seconds.end(), 0.0);
    const auto start = std::chrono::steady_clock::now();
    call(sources, targets, seconds.data());
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    // What the plugin has not charged to a step.
    seconds.back() += std::max(0.0, taken.count() + before - std::accumulate(seconds.begin(), seconds.end(), 0.0));
  }

  void run_probed(std::span<const std::byte* const> sources, std::span<std::byte* const> targets,
                  Prober& prober) override {
    prober_ = &prober;
    call(sources, targets, nullptr);
  }

 private:
  void call(std::span<const std::byte* const> sources, std::span<std::byte* const> targets, double* seconds) {
    for (size_t i = 0; i < sources.size(); ++i) inputs_[i].data = const_cast<std::byte*>(sources[i]);
    for (size_t i = 0; i < targets.size(); ++i) outputs_[i].data = targets[i];
    c::ErrorSink errors;
    brink_run& arguments = *this;
    arguments = {sizeof(brink_run), &errors, inputs_.data(),
                 outputs_.data(),   seconds, prober_ != nullptr ? show_step : nullptr};
    const brink_status status = connection_->table.run(state_, &arguments);
    arguments = {};
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
    if (status != BRINK_OK) connection_->fail("failed", errors.message());
  }

  static int show_step(brink_run* run, size_t step, void* elements) {
    auto& self = *static_cast<PluginExecution*>(run);
    const auto probe = self.program_->probe_of_step(step);
    if (!probe || self.thrown_) return 0;
    const Probe& shown = self.program_->probes()[*probe];
    const size_t bytes = product(shown.shape) * size_of(shown.type);
    int is_changed = 0;
    try {
      self.prober_->visit(
          *probe, [&](std::byte* target) { std::memcpy(target, elements, bytes); },
          [&](const std::byte* source) {
            std::memcpy(elements, source, bytes);
            is_changed = 1;
          });
    } catch (...) {
      self.thrown_ = std::current_exception();  // It must not pass through the plugin.
    }
    return is_changed;
  }

  const PluginProgram* program_;
  const Connection* connection_;
  void* state_;
  std::vector<brink_tensor> inputs_;
  std::vector<brink_tensor> outputs_;
  Prober* prober_ = nullptr;
  std::exception_ptr thrown_;
};

std::unique_ptr<Execution> PluginProgram::instantiate(const std::shared_ptr<Arena>& /*arena*/) const {
  return std::make_unique<PluginExecution>(*this);
}

class PluginDevice final : public Device {
 public:
  PluginDevice(const DevicePlugin& plugin, const DeviceOptions& options) : connection_(plugin, options) {}

  std::vector<std::string> notices() const override {
    if (connection_.table.emulated == 0) return {};
    return {format("{} is emulated, and its times say nothing of any hardware", connection_.table.name)};
  }

  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    auto form = form_of(graph, node);
    if (!form) return format("the plugin interface cannot describe this {}", node.op.name());
    const GraphTable table(graph, node, *std::move(form));
    c::ErrorSink reason;
    const std::lock_guard lock(connection_.mutex);
    if (connection_.table.supports(connection_.device, &table.view(), &reason) == BRINK_OK) return std::nullopt;
    return reason.has_message() ? reason.message() : "it declines without saying why";
  }

  std::unique_ptr<LoadedBlock> compile(Graph graph) override {
    return std::make_unique<PluginProgram>(connection_, std::move(graph));
  }

 private:
  Connection connection_;
};

}  // namespace

std::unique_ptr<Device> make_plugin_device(const DevicePlugin& plugin, const DeviceOptions& options) {
  return std::make_unique<PluginDevice>(plugin, options);
}

}  // namespace brink::extension
