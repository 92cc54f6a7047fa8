// The user's own kernels, from a SimpleGPU file.
#include "devices/gpu/lower/recipe.h"
#include "extension/simplegpu/launch.h"

namespace brink::gpu {
namespace {

using simplegpu::Argument;

Objection custom_objection(const Graph&, const Node& node) {
  if (node.op.as<ops::Custom>()->gpu) return std::nullopt;
  return "no file given with -c has a GPU kernel for it";
}

Order buffer_order(const Argument& argument) {
  return argument.permutation.empty() ? row_major(argument.sizes.size()) : argument.permutation;
}

/// Such a kernel knows no offset, and takes the model's own element type.
View input_buffer(Lowering& l, ValueId value, const Argument& argument) {
  const Tensor* known = l.graph().constant(value);
  const View x = l.reshaped(known != nullptr ? l.constant(*known) : l.view(value), argument.sizes);
  const ElementType type = l.graph().element(value);
  const bool fits = x.type == type && x.address.bytes == 0 && x.is_dense(buffer_order(argument));
  return fits ? x : l.reordered(x, buffer_order(argument), type, value);
}

/// What a driver would otherwise refuse at the first inference, with only a number.
void check_launch(Machine& machine, const simplegpu::Launch& launch, cl_program program) {
  const Hardware& hardware = machine.hardware();
  cl_int status = CL_SUCCESS;
  const Owned<cl_kernel> kernel(cl().CreateKernel(program, launch.entry.c_str(), &status));
  if (status == CL_INVALID_KERNEL_NAME) {
    throw InvalidArgument("{}: the sources have no kernel '{}'; their kernels are: {}", launch.place, launch.entry,
                          join(split(queried_text(cl().GetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES), ';'), ", "));
  }
  check(status, format("making the kernel '{}'", launch.entry));

  const auto count = queried<cl_uint>(cl().GetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
  if (count != launch.arguments.size()) {
    throw InvalidArgument("{}: the kernel '{}' has {} arguments, but Buffers lists {}", launch.place, launch.entry,
                          count, launch.arguments.size());
  }
  const Buffer sample = machine.context().allocate(1, "a kernel's argument");
  for (cl_uint index = 0; index < count; ++index) {
    const cl_mem memory = sample.get();
    if (cl().SetKernelArg(kernel.get(), index, sizeof(cl_mem), &memory) == CL_SUCCESS) continue;
    throw InvalidArgument(
        "{}: argument {} of the kernel '{}' is not a global pointer\n  hint: pass numbers with Define", launch.place,
        index, launch.entry);
  }

  const Ints local(launch.local.begin(), launch.local.end());
  const auto most = queried<size_t>(cl().GetKernelWorkGroupInfo, kernel.get(), hardware.id, CL_KERNEL_WORK_GROUP_SIZE);
  if (product(local) > static_cast<int64_t>(most) ||
      !std::equal(local.begin(), local.end(), hardware.largest_group_sides.begin(), std::less_equal())) {
    throw InvalidArgument("{}: the local work size {} is too large: '{}' allows this kernel {} work-items, within {}",
                          launch.place, local, hardware.name, most, hardware.largest_group_sides);
  }
}

/// The group that the kernel's source insists on, if it does. Some drivers do not choose it by themselves.
std::vector<size_t> required_group(const Machine& machine, const simplegpu::Launch& launch, cl_program program) {
  const Owned<cl_kernel> kernel(cl().CreateKernel(program, launch.entry.c_str(), nullptr));
  const auto sides = queried<std::array<size_t, 3>>(cl().GetKernelWorkGroupInfo, kernel.get(), machine.hardware().id,
                                                    CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  if (sides[0] == 0) return launch.local;
  const std::vector<size_t> required(sides.begin(), sides.begin() + std::ssize(launch.global));
  const bool divides = std::equal(required.begin(), required.end(), launch.global.begin(),
                                  [](size_t side, size_t global) { return global % side == 0; });
  if (divides && (launch.local.empty() || launch.local == required)) return required;
  throw InvalidArgument("{}: the kernel '{}' requires groups of {}, which does not fit the work sizes {} and {}",
                        launch.place, launch.entry, sides, launch.global, launch.local);
}

void lower_custom(Lowering& l, const Fused& group) {
  const Node& node = group.node();
  const simplegpu::Launch plan = simplegpu::plan_launch(l.graph(), node);
  Machine& machine = l.machine();
  const Build build = machine.context().build(plan.source, plan.compiler_options, machine.cache());
  if (build.status == CL_INVALID_BUILD_OPTIONS) {
    throw InvalidArgument("{}: the OpenCL compiler does not take the options '{}'{}", plan.place, plan.compiler_options,
                          build.log);
  }
  if (!build.module) {
    throw InvalidArgument("{}: the kernel '{}' does not build on '{}' ({}){}", plan.place, plan.entry,
                          machine.hardware().name, status_name(build.status), build.log);
  }
  check_launch(machine, plan, build.module.get());

  Launch launch{build.module, plan.entry, {plan.global, required_group(machine, plan, build.module.get())}};
  std::vector<std::pair<ValueId, View>> results;
  for (const Argument& argument : plan.arguments) {
    View buffer;
    if (argument.kind == Argument::Kind::data) {
      buffer = l.constant(argument.data);
    } else if (argument.kind == Argument::Kind::input) {
      buffer = input_buffer(l, node.inputs[argument.port], argument);
    } else {
      const ValueId output = node.outputs[argument.port];
      buffer =
          results.emplace_back(output, l.temporary(l.graph().element(output), argument.sizes, buffer_order(argument)))
              .second;
    }
    launch.blocks.push_back(buffer.address.buffer);
  }
  l.emit(std::move(launch), plan.entry);

  for (const auto& [output, buffer] : results) {
    const ElementType type = l.stored_type(output);
    l.place(output, l.reshaped(buffer.type == type ? buffer : l.reordered(buffer, buffer.order(), type, output),
                               l.shape(output)));
  }
}

}  // namespace

Recipes custom_recipes() { return {{is<ops::Custom>, Recipe::Types::any, lower_custom, custom_objection}}; }

}  // namespace brink::gpu
