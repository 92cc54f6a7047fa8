#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "base/shared_library.h"
#include "base/threads/thread_pool.h"
#include "brink/c/operator.h"
#include "extension/c/tables.h"
#include "extension/operators/user_kernel.h"

namespace brink::extension {
namespace {

constexpr const char* kEntryPoint = "brink_get_extension";
/// The sizes that these had in the first release. Nothing older exists.
constexpr size_t kLeastExtensionSize = offsetof(brink_extension, operators) + sizeof(void*);
constexpr size_t kLeastOperatorSize = offsetof(brink_operator, compute) + sizeof(void*);

/// One call of a library's function. It holds the outputs.
class LibraryCall : public brink_call {
 public:
  LibraryCall(const brink_node& for_node, std::vector<brink_tensor> input_views, ThreadPool* pool)
      : brink_call{}, inputs_(std::move(input_views)), pool_(pool) {
    struct_size = sizeof(brink_call);
    node = &for_node;
    error = &errors_;
    input_count = inputs_.size();
    inputs = inputs_.data();
    set_output = checked_set;
    thread_count = pool != nullptr ? pool->threads() : 1;
    parallel_for = share;
  }
  LibraryCall(const LibraryCall&) = delete;
  LibraryCall& operator=(const LibraryCall&) = delete;
  virtual ~LibraryCall() = default;

  /// Throws what the library reported, even if it went on to return BRINK_OK.
  void run(brink_status (*function)(void*, brink_call*), void* state, const std::string& library) {
    if (function(state, this) != BRINK_OK || errors_.has_message()) {
      throw InvalidArgument("{}: {}", library, errors_.message());
    }
  }

 protected:
  void show_output(size_t index, const brink_tensor& view) {
    outputs_.resize(std::max(outputs_.size(), index + 1));
    outputs_[index] = view;
    output_count = outputs_.size();
    outputs = outputs_.data();
  }

 private:
  virtual void set(size_t index, ElementType type, Ints shape) = 0;

  static brink_status checked_set(brink_call* call, size_t index, brink_element_type code, int32_t rank,
                                  const int64_t* shape) {
    try {
      const auto type = c::type_with_code(code);
      if (!type) throw InvalidArgument("it gives its output {} the unknown element type {}", index, code);
      if (rank < 0 || static_cast<size_t>(rank) > limits::kRank || (rank > 0 && shape == nullptr)) {
        throw InvalidArgument("it gives its output {} no shape, or one of rank {}", index, rank);
      }
      static_cast<LibraryCall*>(call)->set(index, *type, Ints(shape, shape + rank));
      return BRINK_OK;
    } catch (const std::exception& failure) {
      return brink_fail(call->error, failure.what());
    }
  }

  static void share(brink_call* call, int64_t count, brink_task* task, void* context) {
    // Enough parts that a slow thread holds nobody up.
    constexpr int64_t kPartsPerThread = 8;
    if (count <= 0) return;
    if (call->thread_count == 1) return task(context, 0, count, 0);
    const int64_t length = ceil_div(count, call->thread_count * kPartsPerThread);
    static_cast<LibraryCall*>(call)->pool_->run(ceil_div(count, length), [&](int64_t part, int thread) {
      task(context, part * length, std::min(count, (part + 1) * length), thread);
    });
  }

  c::ErrorSink errors_;
  std::vector<brink_tensor> inputs_;
  std::vector<brink_tensor> outputs_;
  ThreadPool* pool_;
};

brink_tensor view_of_spec(const std::optional<TensorSpec>& spec) {
  if (!spec) return {};
  if (spec->value) return c::view_of(spec->value);
  if (!spec->shape) return {c::type_code(spec->type), BRINK_OPEN_RANK};
  return {c::type_code(spec->type), static_cast<int32_t>(spec->shape->size()), spec->shape->data()};
}

class InferenceCall final : public LibraryCall {
 public:
  InferenceCall(const brink_node& for_node, std::vector<brink_tensor> input_views, const Specs& declared)
      : LibraryCall(for_node, std::move(input_views), nullptr), specs(declared.begin(), declared.end()) {
    for (size_t i = 0; i < specs.size(); ++i) {
      show_output(i, specs[i] ? view_of_spec(specs[i]) : brink_tensor{BRINK_NO_TENSOR, BRINK_OPEN_RANK});
    }
  }

  std::deque<std::optional<TensorSpec>> specs;

 private:
  void set(size_t index, ElementType type, Ints shape) override {
    if (index > specs.size())
      throw InvalidArgument("it states its output {} before its output {}", index, specs.size());
    if (index == specs.size()) specs.emplace_back();
    specs[index] = TensorSpec{type, std::move(shape)};
    show_output(index, view_of_spec(specs[index]));
  }
};

class ComputeCall final : public LibraryCall {
 public:
  ComputeCall(const brink_node& for_node, std::vector<brink_tensor> input_views, std::span<Tensor> results,
              ThreadPool* pool)
      : LibraryCall(for_node, std::move(input_views), pool), results_(results) {
    for (size_t i = 0; i < results.size(); ++i) {
      show_output(i, results[i] ? c::view_of(results[i]) : brink_tensor{BRINK_NO_TENSOR, BRINK_OPEN_RANK});
    }
  }

 private:
  void set(size_t index, ElementType type, Ints shape) override {
    if (index >= results_.size()) throw InvalidArgument("it makes an output {}, which it did not infer", index);
    Tensor& result = results_[index];
    if (!result) result = Tensor(type, shape);
    if (result.type() != type || result.shape() != shape) {
      throw InvalidArgument("it makes its output {} {}{}, which is already {}", index, type, shape, result);
    }
    show_output(index, c::view_of(result));
  }

  std::span<Tensor> results_;
};

class LibraryKernel final : public UserKernel {
 public:
  LibraryKernel(SharedLibrary library, const brink_operator& table, std::string node_name,
                std::shared_ptr<const ops::SourceOperator> source)
      : library_(std::move(library)),
        table_(table),
        node_name_(std::move(node_name)),
        source_(std::move(source)),
        attributes_(source_->attributes),
        node_{sizeof(brink_node), node_name_.c_str(), source_->type.c_str(), source_->domain.c_str(),
              attributes_.view()},
        state_(table.user_data) {}
  LibraryKernel(const LibraryKernel&) = delete;
  LibraryKernel& operator=(const LibraryKernel&) = delete;
  ~LibraryKernel() override {
    if (is_created_ && table_.destroy != nullptr) table_.destroy(state_);
  }

  /// Returns whether the operator takes the node.
  bool create() {
    c::ErrorSink errors;
    const brink_status status = table_.create != nullptr ? table_.create(&node_, &state_, &errors) : BRINK_OK;
    if (status != BRINK_OK && status != BRINK_DECLINED) throw InvalidArgument("{}: {}", name(), errors.message());
    return is_created_ = status == BRINK_OK;
  }

  std::string name() const override { return library_.path().substr(library_.path().rfind('/') + 1); }

  void compute(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool* pool) const override {
    std::vector<brink_tensor> views;
    for (const Tensor& input : inputs) views.push_back(c::view_of(input));
    ComputeCall(node_, std::move(views), outputs, pool).run(table_.compute, state_, name());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) continue;
      throw InvalidArgument("{}: the shape of its output {} was left open, and compute did not set it", name(), i);
    }
  }

 private:
  bool has_inference() const override { return table_.infer != nullptr; }

  std::vector<TensorSpec> infer_once(const Specs& inputs, const Specs& declared) const override {
    std::vector<brink_tensor> views;
    for (const auto& input : inputs) views.push_back(view_of_spec(input));
    InferenceCall call(node_, std::move(views), declared);
    call.run(table_.infer, state_, name());
    std::vector<TensorSpec> specs;
    for (std::optional<TensorSpec>& spec : call.specs) {
      if (!spec) throw InvalidArgument("{}: neither it nor the model states its output {}", name(), specs.size());
      specs.push_back(std::move(*spec));
    }
    return specs;
  }

  SharedLibrary library_;
  const brink_operator& table_;
  std::string node_name_;
  std::shared_ptr<const ops::SourceOperator> source_;
  c::AttributeTable attributes_;
  brink_node node_;
  void* state_;
  bool is_created_ = false;
};

[[noreturn]] void refuse_without_entry_point(const SharedLibrary& library) {
  Hint hint("define it with BRINK_EXTENSION(...), or as brink/c/operator.h declares it");
  if (library.find<void()>("CreateExtension") != nullptr || library.find<void()>("create_extensions") != nullptr) {
    hint = Hint("this is an OpenVINO extension, which only its own OpenVINO can load; {} starts a port",
                Remedy::new_operator);
  } else if (library.find<void()>("RegisterCustomOps") != nullptr) {
    hint = Hint("this is an ONNX Runtime library; {} starts a port", Remedy::new_operator);
  } else if (library.find<void()>("_Z19brink_get_extensionv") != nullptr) {
    hint = Hint("it has a C++ function of that name; include brink/c/operator.h before you define it");
  }
  throw InvalidArgument("{}: it is not a brink extension: it has no entry point {}\n  hint: {}", library.path(),
                        kEntryPoint, hint);
}

const brink_extension& extension_in(const SharedLibrary& library) {
  const auto entry_point = library.find<const brink_extension*()>(kEntryPoint);
  if (entry_point == nullptr) refuse_without_entry_point(library);
  const brink_extension* extension = entry_point();
  if (extension == nullptr) throw InvalidArgument("{}: its {} returned null", library.path(), kEntryPoint);
  if (extension->version != BRINK_EXTENSION_VERSION) {
    throw Unsupported(
        "{}: it was built for version {} of the extension interface, and this brink has version {}\n"
        "  hint: build it again with this brink's headers",
        library.path(), extension->version, BRINK_EXTENSION_VERSION);
  }
  if (extension->struct_size < kLeastExtensionSize) {
    throw InvalidArgument("{}: the struct_size of its brink_extension is not set", library.path());
  }
  if (extension->operator_count == 0 || extension->operators == nullptr) {
    throw InvalidArgument("{}: it lists no operators", library.path());
  }
  return *extension;
}

const char* fault_of(const brink_operator* table) {
  if (table == nullptr) return "is null";
  if (table->struct_size < kLeastOperatorSize) return "has no struct_size";
  if (table->type == nullptr || *table->type == '\0') return "has no type";
  return table->compute == nullptr ? "has no compute function" : nullptr;
}

}  // namespace

std::vector<HostOperator> load_operators(const std::string& path) {
  const SharedLibrary library = SharedLibrary::open(path);
  const brink_extension& extension = extension_in(library);
  std::vector<HostOperator> operators;
  for (const brink_operator* table : std::span(extension.operators, extension.operator_count)) {
    if (const char* fault = fault_of(table))
      throw InvalidArgument("{}: its operator {} {}", path, operators.size(), fault);
    const auto make_kernel = [library, table](const std::string& node_name,
                                              const std::shared_ptr<const ops::SourceOperator>& source) {
      auto kernel = std::make_shared<LibraryKernel>(library, *table, node_name, source);
      return kernel->create() ? kernel : nullptr;
    };
    operators.push_back({table->type,
                         table->domain != nullptr ? std::optional<std::string>(table->domain) : std::nullopt,
                         make_kernel});
  }
  return operators;
}

}  // namespace brink::extension
