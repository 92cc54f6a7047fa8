// The user's own kernels, from a SimpleGPU file.
#include "base/numbers.h"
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

/// Such a kernel knows no offset.
View input_buffer(Lowering& l, ValueId value, const Argument& argument, ElementType type) {
  const Tensor* known = l.graph().constant(value);
  const View x = l.reshaped(known != nullptr ? l.constant(*known) : l.view(value), argument.sizes);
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

/// What each argument points to, as "half" for a `__global half4*`. Nothing if the driver does not say.
std::vector<std::string> pointee_types(const simplegpu::Launch& launch, cl_program program) {
  const Owned<cl_kernel> kernel(cl().CreateKernel(program, launch.entry.c_str(), nullptr));
  std::vector<std::string> types;
  for (cl_uint index = 0; index < launch.arguments.size(); ++index) {
    const std::string type = queried_text(cl().GetKernelArgInfo, kernel.get(), index, CL_KERNEL_ARG_TYPE_NAME);
    if (type.empty()) return {};
    types.push_back(type.substr(0, type.find_last_not_of("0123456789* ") + 1));
  }
  return types;
}

/// A kernel may spell out the type that OpenVINO gave it, such as half for an FP16 model or int for i64, and then gets
/// that. Other integer pointers may be meant to read the bits.
ElementType buffer_type(ElementType own, std::string_view pointee) {
  if (pointee == "half") return ElementType::f16;
  if (pointee == "float") return ElementType::f32;
  return pointee == "int" && own == ElementType::i64 ? ElementType::i32 : own;
}

Module built(Machine& machine, const simplegpu::Launch& plan, std::string_view more_options,
             const ProgramCache& cache) {
  const std::string options = format("{} {} {}", plan.compiler_options, plan.include_options, more_options);
  const Build build = machine.context().build(plan.source, options, cache);
  if (build.status == CL_INVALID_BUILD_OPTIONS) {
    throw InvalidArgument("{}: the OpenCL compiler does not take the options '{}'{}", plan.place, plan.compiler_options,
                          build.log);
  }
  if (!build.module) {
    throw InvalidArgument("{}: the kernel '{}' does not build on '{}' ({}){}", plan.place, plan.entry,
                          machine.hardware().name, status_name(build.status), build.log);
  }
  return build.module;
}

void lower_custom(Lowering& l, const Fused& group) {
  const Node& node = group.node();
  const simplegpu::Launch plan = simplegpu::plan_launch(l.graph(), node);
  Machine& machine = l.machine();
  const Module module = built(machine, plan, "-cl-kernel-arg-info", machine.cache());
  check_launch(machine, plan, module.get());
  std::vector<std::string> pointees = pointee_types(plan, module.get());
  // Some drivers keep no types in a binary. The other option only makes it another program than the one in memory.
  if (pointees.empty())
    pointees = pointee_types(plan, built(machine, plan, "-cl-kernel-arg-info -w", ProgramCache("")).get());
  pointees.resize(plan.arguments.size());

  Launch launch{module, plan.entry, {plan.global, required_group(machine, plan, module.get())}};
  std::vector<std::pair<ValueId, View>> results;
  for (const Argument& argument : plan.arguments) {
    const auto type_for = [&](ElementType own) { return buffer_type(own, pointees[launch.blocks.size()]); };
    View buffer;
    if (argument.kind == Argument::Kind::data) {
      buffer = l.constant(converted(argument.data, type_for(argument.data.type())));
    } else if (argument.kind == Argument::Kind::input) {
      const ValueId input = node.inputs[argument.port];
      buffer = input_buffer(l, input, argument, type_for(l.graph().element(input)));
    } else {
      const ValueId output = node.outputs[argument.port];
      buffer = l.temporary(type_for(l.graph().element(output)), argument.sizes, buffer_order(argument));
      results.emplace_back(output, buffer);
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
