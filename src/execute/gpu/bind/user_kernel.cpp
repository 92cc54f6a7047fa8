// The user's own kernels. Their sizes are defines, so each is built again for new ones.
#include "base/errors.h"
#include "execute/gpu/bind/bind.h"

namespace brink::gpu {
namespace {

Order buffer_order(const UserArgument& argument) {
  return argument.permutation.empty() ? row_major(argument.sizes.size()) : argument.permutation;
}

/// Such a kernel knows no offset.
View input_buffer(GpuBinder& binder, ValueId value, const UserArgument& argument, ElementType type) {
  // A weight is converted from its own elements in any case.
  const bool is_weight = binder.block().value(value).weight.has_value();
  const View x = binder.reshaped(is_weight ? binder.view(value) : binder.exact_view(value), argument.sizes);
  const bool fits = x.type == type && x.address.bytes == 0 && x.is_dense(buffer_order(argument));
  return fits ? x : binder.reordered(x, buffer_order(argument), type, value);
}

/// Refuses what a driver would otherwise refuse at the first inference, with only a number.
KernelSignature checked_signature(const Hardware& hardware, const UserLaunch& launch, const Module& module) {
  const std::optional<KernelSignature> signature = module.signature(launch.entry);
  if (!signature) {
    throw InvalidArgument("{}: the sources have no kernel '{}'; their kernels are: {}", launch.place, launch.entry,
                          join(module.entries(), ", "));
  }
  if (signature->arguments.size() != launch.arguments.size()) {
    throw InvalidArgument("{}: the kernel '{}' has {} arguments, but Buffers lists {}", launch.place, launch.entry,
                          signature->arguments.size(), launch.arguments.size());
  }
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    if (signature->arguments[index].is_buffer) continue;
    throw InvalidArgument(
        "{}: argument {} of the kernel '{}' is not a global pointer\n  hint: pass numbers with Define", launch.place,
        index, launch.entry);
  }
  const Ints& local = launch.local;
  if (product(local) > signature->largest_group ||
      !std::equal(local.begin(), local.end(), hardware.largest_group_sides.begin(), std::less_equal())) {
    throw InvalidArgument("{}: the local work size {} is too large: '{}' allows this kernel {} work-items, within {}",
                          launch.place, local, hardware.name, signature->largest_group, hardware.largest_group_sides);
  }
  return *signature;
}

/// The group that the kernel's source insists on, if it does. Some drivers do not choose it by themselves.
Ints required_group(const UserLaunch& launch, const KernelSignature& signature) {
  const std::array<int64_t, 3>& sides = signature.required_group;
  if (sides[0] == 0) return launch.local;
  Ints required(sides.begin(), sides.begin() + std::ssize(launch.global));
  const bool divides = std::equal(required.begin(), required.end(), launch.global.begin(),
                                  [](int64_t side, int64_t global) { return global % side == 0; });
  if (divides && (launch.local.empty() || launch.local == required)) return required;
  throw InvalidArgument("{}: the kernel '{}' requires groups of {}, which does not fit the work sizes {} and {}",
                        launch.place, launch.entry, sides, launch.global, launch.local);
}

/// A kernel may spell out the type that OpenVINO gave it, such as half for an FP16 model or int for i64, and then gets
/// that. Other integer pointers may be meant to read the bits.
ElementType buffer_type(ElementType own, std::string_view pointee) {
  if (pointee == "half") return ElementType::f16;
  if (pointee == "float") return ElementType::f32;
  return pointee == "int" && own == ElementType::i64 ? ElementType::i32 : own;
}

std::shared_ptr<const Module> built(Machine& machine, const UserLaunch& plan, std::string_view more_options,
                                    const ProgramCache& cache) {
  const std::string options = format("{} {} {}", plan.compiler_options, plan.include_options, more_options);
  const Build build = machine.context().build({plan.source, options}, cache);
  if (build.has_bad_options) {
    throw InvalidArgument("{}: the OpenCL compiler does not take the options '{}'{}", plan.place, plan.compiler_options,
                          build.log);
  }
  if (!build.module) {
    throw InvalidArgument("{}: the kernel '{}' does not build on '{}' ({}){}", plan.place, plan.entry,
                          machine.hardware().name, build.status, build.log);
  }
  return build.module;
}

}  // namespace

bool bind_user_kernel(GpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  if (!binder.user_kernels().has_kernel(node)) return false;
  const UserLaunch plan = binder.user_kernels().plan(binder, node);
  Machine& machine = binder.machine();
  const auto module = built(machine, plan, "", machine.cache());
  KernelSignature signature = checked_signature(machine.hardware(), plan, *module);
  // Some drivers keep no types in a binary. The option only makes it another program than the one in memory.
  if (signature.arguments.front().pointee.empty())
    signature = built(machine, plan, "-w", ProgramCache(""))->signature(plan.entry).value();

  Launch launch{module, plan.entry, {plan.global, required_group(plan, signature)}};
  std::vector<std::pair<ValueId, View>> results;
  for (const UserArgument& argument : plan.arguments) {
    const auto type_for = [&](ElementType own) {
      return buffer_type(own, signature.arguments[launch.buffers.size()].pointee);
    };
    View buffer;
    if (argument.kind == UserArgument::Kind::data) {
      buffer.address = binder.attribute(node, launch.buffers.size(), argument.data, type_for(argument.data.type()));
    } else if (argument.kind == UserArgument::Kind::input) {
      const ValueId input = node.inputs[argument.port];
      buffer = input_buffer(binder, input, argument, type_for(binder.element(input)));
    } else {
      const ValueId output = node.outputs[argument.port];
      buffer = binder.temporary(type_for(binder.element(output)), argument.sizes, buffer_order(argument));
      results.emplace_back(output, buffer);
    }
    launch.buffers.push_back(buffer.address);
  }
  binder.launch(std::move(launch), std::string_view(plan.entry));

  for (const auto& [output, buffer] : results) {
    const ElementType type = binder.stored_type(output);
    binder.set_view(
        output, binder.reshaped(buffer.type == type ? buffer : binder.reordered(buffer, buffer.order(), type, output),
                                binder.shape(output)));
  }
  return true;
}

}  // namespace brink::gpu
