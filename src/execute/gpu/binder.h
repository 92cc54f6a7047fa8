#pragma once

#include <variant>

#include "execute/binding/binder.h"
#include "execute/gpu/device_weights.h"
#include "execute/gpu/user_kernel.h"

// Binds a block to a list of actions for an in-order queue: uploads, the steps' launches, and downloads.
//
// Kernels take 32-bit offsets, users' kernels take none, and drivers limit the size of one allocation. So each tensor
// starts a whole buffer, which the memory plan shares among those that are never alive together.
//
// A view of a weight costs nothing until a launch names it. It then stands for the weight as it is on the device,
// unless it has been rearranged() into another form. Other elements that the host knows, such as a mask that follows
// from sizes, belong to the binding, and are uploaded with it.
namespace brink::gpu {

struct Launch {
  std::shared_ptr<const Module> module;
  std::string entry;
  WorkSizes sizes;
  /// The first arguments.
  Addresses buffers = {};
  /// The bytes of the last argument, if there is one more.
  std::string parameters = {};
  /// Tells it from all other launches of its binder.
  std::uint64_t stamp = 0;
};

/// Of one of the block's inputs or outputs, which is dense.
struct Transfer {
  bool is_upload = false;
  size_t port = 0;
  View view;
};

/// A node that no kernel takes at these sizes, and that the host evaluates by its definition.
struct HostCall {
  const Node* node = nullptr;
  /// By input: its elements if they are known, and else where it lies. Neither if it was left out.
  std::vector<Tensor> known;
  std::vector<View> inputs;
  std::vector<View> outputs;
};

using Action = std::variant<Launch, Transfer, HostCall>;

struct GpuReport : BindingReport {
  /// For each action, in order: its index in `steps`. The last step has none: it is the time in which nothing ran.
  std::vector<size_t> action_steps;
};

class GpuBinder final : public Binder {
 public:
  /// What one of the binding's buffers is, unless it is a state.
  struct Storage {
    /// Weights.
    const gpu::Buffer* shared = nullptr;
    /// Elements that each request uploads once for this binding.
    Tensor constant = {};
    /// A kernel that meets bad data writes one more than the index of its task there.
    bool is_for_faults = false;
    /// What the memory plan places, for messages.
    ElementType type = {};
    Ints shape = {};
    const Node* node = nullptr;
  };

  GpuBinder(const Block& block, Machine& machine, DeviceWeights& weights, const UserKernels& user_kernels);

  // The binding.

  /// A list for the uploads, one for each task, and one for the downloads.
  std::span<const std::vector<Action>> actions() const { return actions_; }
  size_t action_count() const { return action_count_; }
  /// By output: its elements if binding has found them, and then it is not downloaded.
  std::span<const Tensor> known_outputs() const { return known_outputs_; }
  /// For a buffer that is_used().
  const Storage& storage(std::int32_t buffer) const { return storage_[buffer]; }
  /// "a tensor f32[1,8] of node 'a' (Relu)", and "node 'a' (Relu)" for one of the lists of actions.
  std::string describe_buffer(std::int32_t buffer) const;
  std::string describe_actions(size_t list) const;
  const std::string& fault_message(std::uint32_t fault) const { return fault_messages_.at(fault - 1); }
  GpuReport gpu_report() const;

  // For the kernels, as they are bound.

  Machine& machine() const { return *machine_; }
  ElementType real() const { return machine_->real; }
  const UserKernels& user_kernels() const { return *user_kernels_; }
  /// Whether the step's result has this shape in every binding.
  bool has_fixed_sizes(const Step& step) const { return block().fact(step.result()).type.shape.is_static(); }

  using Binder::output;
  using Binder::set_view;
  View output(ValueId value, const Order& order) { return output(value, order, Packing::any); }
  View temporary(ElementType type, Ints shape, const Order& order) override;
  /// A value broadcast to the shape of the step's result `y`, for a kernel that goes through y in its order.
  View beside(const Step& step, const View& y, ValueId value);
  /// A value in its own type if its elements are known, whatever else is stored as f16.
  View exact_view(ValueId value);
  /// Elements for this binding alone.
  View uploaded(Tensor tensor);
  /// These two are shared by all requests.
  Address zeros(size_t bytes);
  Address attribute(const Node& node, size_t argument, const Tensor& data, ElementType type);

  /// A place for the dense view `layout`, which has no address, filled by copies from one buffer. For a weight that is
  /// done once, and otherwise as a step of its own. `value` is what it holds, if known.
  View rearranged(View layout, std::span<const Copy> copies, ValueId value = {});
  /// The same with all of `source`.
  View reordered(const View& source, const Order& order, ElementType type, ValueId value = {});
  /// `source` in another shape, through a row-major copy if its elements have to move.
  View reshaped(const View& source, const Ints& shape);

  /// Launches one of brink's kernels. A buffer without an address stands for one that the kernel will not use.
  template <class Parameters>
  void launch(const KernelVariant& kernel, WorkSizes sizes, Addresses buffers, const Parameters& parameters) {
    launch({machine_->module_of(kernel), kernel.entry != nullptr ? kernel.entry : kernel.name, std::move(sizes),
            std::move(buffers), std::string(reinterpret_cast<const char*>(&parameters), sizeof parameters)},
           std::string_view(kernel.name));
  }
  void launch(Launch launch, const Label& kernel);
  /// Names the current step's kernel. Otherwise it has the name of its last launch.
  void name_kernel(const Label& kernel) { entry().kernel = kernel; }
  /// What a kernel passes to report() for the host to raise `message` of the current step, and the buffer for that.
  std::pair<int, Address> fault(std::string_view message);

 private:
  bool bind_step(const Step& step) override;
  void emit_copy(const View& from, const View& to) override;
  void begin_task(size_t task) override;
  void end_binding() override;
  std::optional<View> place_of(ValueId value, const Order& order) override;
  View in_stored_type(ValueId value, View given) override;
  View packed_constant(const View& source, const Order& order) override;
  void deliver(ValueId value, const View& sink) override;

  Address add_storage(Storage storage);
  Storage& storage_of(Address address);
  void require_space(const View& view) const;
  std::optional<WeightId> weight_in(const View& view) const;
  bool is_fixed_weight(const View& view) const;
  void find_moving_weights(const Step& step);
  void put_on_device(Address address);
  void add_action(Action action, const Label& kernel, const Addresses& touched);
  void bind_on_host(const Node& node);
  void add_transfers(size_t commands);

  Machine* machine_;
  DeviceWeights* weights_;
  const UserKernels* user_kernels_;
  /// By value: whether it is computed from weights alone.
  std::vector<bool> is_fixed_;
  /// By value: the state whose next value it is, or -1.
  std::vector<std::int32_t> written_states_;

  std::vector<std::vector<Action>> actions_;
  size_t action_count_ = 0;
  std::uint64_t launch_count_ = 0;
  std::vector<Storage> storage_;
  /// By task.
  std::vector<std::string> fault_messages_;
  // By output.
  std::vector<View> outputs_;
  std::vector<Tensor> known_outputs_;

  // Of the step that is being bound.
  const Step* step_ = nullptr;
  /// The buffers of the weights that it reads through a view that depends on sizes.
  SmallVector<std::int32_t, 2> moving_weights_;
};

}  // namespace brink::gpu
