#include "execute/gpu/drivers/opencl/opencl_driver.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace brink::gpu::opencl {
namespace {

struct OpenClBuffer final : Buffer {
  Owned<cl_mem> memory;
};

cl_mem memory_of(const Buffer& buffer) { return static_cast<const OpenClBuffer&>(buffer).memory.get(); }

struct OpenClKernel final : Kernel {
  void set_buffer(size_t index, const Buffer& buffer) override {
    const cl_mem memory = memory_of(buffer);
    set_value(index, {reinterpret_cast<const char*>(&memory), sizeof(cl_mem)});
  }

  void set_value(size_t index, std::string_view bytes) override {
    check(cl().SetKernelArg(kernel.get(), index, bytes.size(), bytes.data()), "setting a kernel's arguments");
  }

  Owned<cl_kernel> kernel;
};

class OpenClModule final : public Module {
 public:
  OpenClModule(Owned<cl_program> program, cl_context context, cl_device_id device)
      : program_(std::move(program)), context_(context), device_(device) {}

  std::unique_ptr<Kernel> make_kernel(const std::string& entry) const override {
    cl_int status = CL_SUCCESS;
    auto kernel = std::make_unique<OpenClKernel>();
    kernel->kernel.reset(cl().CreateKernel(program_.get(), entry.c_str(), &status));
    check(status, "making a kernel");
    return kernel;
  }

  std::vector<std::string> entries() const override {
    return split(queried_text(cl().GetProgramInfo, program_.get(), CL_PROGRAM_KERNEL_NAMES), ';');
  }

  std::optional<KernelSignature> signature(const std::string& entry) const override {
    cl_int status = CL_SUCCESS;
    const Owned<cl_kernel> kernel(cl().CreateKernel(program_.get(), entry.c_str(), &status));
    if (status == CL_INVALID_KERNEL_NAME) return std::nullopt;
    check(status, format("making the kernel '{}'", entry));

    KernelSignature signature;
    const Owned<cl_mem> sample(cl().CreateBuffer(context_, CL_MEM_READ_WRITE, 1, nullptr, &status));
    check(status, "allocating a kernel's argument");
    const cl_mem memory = sample.get();
    const auto count = queried<cl_uint>(cl().GetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
    for (cl_uint index = 0; index < count; ++index) {
      const std::string type = queried_text(cl().GetKernelArgInfo, kernel.get(), index, CL_KERNEL_ARG_TYPE_NAME);
      signature.arguments.push_back({cl().SetKernelArg(kernel.get(), index, sizeof(cl_mem), &memory) == CL_SUCCESS,
                                     type.substr(0, type.find_last_not_of("0123456789* ") + 1)});
    }
    signature.largest_group = static_cast<int64_t>(
        queried<size_t>(cl().GetKernelWorkGroupInfo, kernel.get(), device_, CL_KERNEL_WORK_GROUP_SIZE));
    const auto sides = queried<std::array<size_t, 3>>(cl().GetKernelWorkGroupInfo, kernel.get(), device_,
                                                      CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    std::copy(sides.begin(), sides.end(), signature.required_group.begin());
    return signature;
  }

  std::string binary() const override {
    std::string binary(queried<size_t>(cl().GetProgramInfo, program_.get(), CL_PROGRAM_BINARY_SIZES), '\0');
    char* target = binary.data();
    const bool is_read = !binary.empty() && cl().GetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof target,
                                                                &target, nullptr) == CL_SUCCESS;
    return is_read ? binary : "";
  }

 private:
  Owned<cl_program> program_;
  cl_context context_;
  cl_device_id device_;
};

double seconds_of(cl_event event) {
  const auto at = [&](cl_profiling_info moment) {
    return queried<cl_ulong>(cl().GetEventProfilingInfo, event, moment);
  };
  const cl_ulong start = at(CL_PROFILING_COMMAND_START);
  const cl_ulong end = at(CL_PROFILING_COMMAND_END);
  return start != 0 && end > start ? static_cast<double>(end - start) * 1e-9 : 0;
}

class OpenClQueue final : public Queue {
 public:
  explicit OpenClQueue(Owned<cl_command_queue> queue) : queue_(std::move(queue)) {}

  void launch(const Kernel& kernel, const WorkSizes& sizes, bool is_watched) override {
    std::array<size_t, 3> global{};
    std::array<size_t, 3> local{};
    std::copy(sizes.global.begin(), sizes.global.end(), global.begin());
    std::copy(sizes.local.begin(), sizes.local.end(), local.begin());
    queued(cl().EnqueueNDRangeKernel(queue_.get(), static_cast<const OpenClKernel&>(kernel).kernel.get(),
                                     sizes.global.size(), nullptr, global.data(),
                                     sizes.local.empty() ? nullptr : local.data(), 0, nullptr, event_if(is_watched)),
           "launching a kernel");
  }

  void upload(const void* from, const Buffer& to, int64_t offset, int64_t bytes, bool is_watched) override {
    queued(cl().EnqueueWriteBuffer(queue_.get(), memory_of(to), CL_FALSE, offset, bytes, from, 0, nullptr,
                                   event_if(is_watched)),
           "writing a tensor");
  }

  void download(const Buffer& from, int64_t offset, void* to, int64_t bytes, bool is_watched) override {
    queued(cl().EnqueueReadBuffer(queue_.get(), memory_of(from), CL_FALSE, offset, bytes, to, 0, nullptr,
                                  event_if(is_watched)),
           "reading a tensor");
  }

  void finish(std::span<double> seconds) override {
    cl_int status = cl().Finish(queue_.get());
    if (status == CL_SUCCESS && !events_.empty()) {
      const cl_event last = events_.back().get();
      status = cl().WaitForEvents(1, &last);
    }
    for (size_t index = 0; index < seconds.size(); ++index) seconds[index] = seconds_of(events_.at(index).get());
    events_.clear();
    check(status, "running the model");
  }

  void abandon() noexcept override {
    cl().Finish(queue_.get());
    events_.clear();
  }

 private:
  cl_event* event_if(bool is_watched) {
    event_ = nullptr;
    return is_watched ? &event_ : nullptr;
  }

  void queued(cl_int status, std::string_view action) {
    check(status, action);
    if (event_ != nullptr) events_.emplace_back(event_);
  }

  Owned<cl_command_queue> queue_;
  cl_event event_ = nullptr;
  std::vector<Owned<cl_event>> events_;
};

/// Its context is never released: see Context::of().
class OpenClDriver final : public Driver {
 public:
  OpenClDriver(cl_platform_id platform, cl_device_id device, const Hardware& hardware)
      : device_(device), divides_exactly_(hardware.divides_exactly) {
    const std::array<cl_context_properties, 3> properties{CL_CONTEXT_PLATFORM,
                                                          reinterpret_cast<cl_context_properties>(platform), 0};
    cl_int status = CL_SUCCESS;
    context_ = cl().CreateContext(properties.data(), 1, &device, nullptr, nullptr, &status);
    check(status, format("opening '{}'", hardware.name));
  }

  std::unique_ptr<Buffer> allocate(int64_t bytes, const void* contents, std::string_view action) const override {
    cl_int status = CL_SUCCESS;
    const cl_mem_flags flags = contents != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
    auto buffer = std::make_unique<OpenClBuffer>();
    buffer->memory.reset(cl().CreateBuffer(context_, flags, bytes, const_cast<void*>(contents), &status));
    check(status, action);
    return buffer;
  }

  Build build(const Source& source) const override {
    const char* text = source.text.data();
    const size_t size = source.text.size();
    cl_int status = CL_SUCCESS;
    Owned<cl_program> program(cl().CreateProgramWithSource(context_, 1, &text, &size, &status));
    check(status, "reading a kernel");
    status = build_program(program.get(), source);
    if (status == CL_SUCCESS) return {std::make_shared<OpenClModule>(std::move(program), context_, device_)};
    if (status == CL_OUT_OF_HOST_MEMORY) check(status, "building a kernel");
    return {nullptr, status == CL_INVALID_BUILD_OPTIONS, status_name(status),
            queried_text(cl().GetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG)};
  }

  std::shared_ptr<const Module> load(const Source& source, std::string_view binary) const override {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    Owned<cl_program> program(cl().CreateProgramWithBinary(context_, 1, &device_, &size, &bytes, nullptr, nullptr));
    if (!program || build_program(program.get(), source) != CL_SUCCESS) return nullptr;
    return std::make_shared<OpenClModule>(std::move(program), context_, device_);
  }

  std::unique_ptr<Queue> make_queue(bool is_timed) const override {
    cl_int status = CL_SUCCESS;
    Owned<cl_command_queue> queue(
        cl().CreateCommandQueue(context_, device_, is_timed ? CL_QUEUE_PROFILING_ENABLE : 0, &status));
    check(status, "making a command queue");
    return std::make_unique<OpenClQueue>(std::move(queue));
  }

 private:
  cl_int build_program(cl_program program, const Source& source) const {
    const std::string options = source.user_options ? *source.user_options + " -cl-kernel-arg-info"
                                : divides_exactly_  ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                                    : "-cl-std=CL1.2 -w";
    return cl().BuildProgram(program, 1, &device_, options.c_str(), nullptr, nullptr);
  }

  cl_context context_ = nullptr;
  cl_device_id device_;
  bool divides_exactly_;
};

}  // namespace

std::unique_ptr<Driver> open_driver(cl_platform_id platform, cl_device_id device, const Hardware& hardware) {
  return std::make_unique<OpenClDriver>(platform, device, hardware);
}

}  // namespace brink::gpu::opencl
