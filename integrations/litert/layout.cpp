#include "layout.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "api.h"
#include "base/errors.h"

namespace brink::litert {
namespace {

using delegation::OperatorDef;
using delegation::SubgraphDef;
using delegation::TensorDef;

/// More tensors, nodes or axes than any file has.
constexpr int kMostItems = 1 << 24;

void require_layout(bool holds, std::string_view part) {
  if (holds) return;
  throw Unsupported(
      "this LiteRT does not lay out {} as the delegate expects\n  hint: use the delegate with LiteRT 2.4, "
      "as in: pip install 'ai-edge-litert==2.4.*'",
      part);
}

/// Whether `count` objects lie in memory that the process has.
template <class T>
bool is_mapped(const T* start, size_t count = 1) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const std::uintptr_t offset = address % static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  if (start == nullptr || address % alignof(T) != 0 || count > PTRDIFF_MAX / sizeof(T)) return false;
  return msync(reinterpret_cast<void*>(address - offset), offset + count * sizeof(T), MS_ASYNC) == 0;
}

template <class Function>
bool is_code(Function* function) {
  Dl_info info;
  return dladdr(reinterpret_cast<void*>(function), &info) != 0;
}

bool is_list(const abi::IntArray* array) {
  return is_mapped(array) && array->size >= 0 && array->size < kMostItems &&
         is_mapped(array, 1 + array->items().size());
}

bool lies_in(std::string_view bytes, const void* pointer) {
  return std::less_equal<const void*>()(bytes.data(), pointer) &&
         std::less<const void*>()(pointer, bytes.data() + bytes.size());
}

bool is_plausible(const abi::Tensor& tensor) {
  constexpr int kMostTypes = 256;
  return tensor.type >= 0 && tensor.type < kMostTypes && tensor.storage >= abi::Storage::none &&
         tensor.storage <= abi::Storage::last_known && (tensor.dims == nullptr || is_list(tensor.dims));
}

/// Whether LiteRT's tensor is the file's. `copy` holds `defined`, and `bytes` is LiteRT's own copy.
bool is_same_tensor(const abi::Tensor& tensor, const TensorDef& defined, std::string_view copy,
                    std::string_view bytes) {
  if (tensor.dims == nullptr || tensor.is_variable != defined.is_variable) return false;
  if (lies_in(bytes, tensor.name)) {
    std::string_view name = bytes.substr(static_cast<size_t>(tensor.name - bytes.data()));
    name = name.substr(0, name.find('\0'));
    // The reader drops ":0", and adds to a name that is not unique.
    if (!defined.name.starts_with(name.substr(0, name.size() - (name.ends_with(":0") ? 2 : 0)))) return false;
  } else if (!is_mapped(tensor.name) || *tensor.name != '\0') {
    return false;
  }
  if (defined.data.empty()) return true;
  return tensor.storage == abi::Storage::read_only && tensor.bytes == defined.data.size() &&
         tensor.data == bytes.data() + (defined.data.data() - copy.data()) && shape_of(tensor) == defined.sizes &&
         (!element_type(tensor) || element_type(tensor) == defined.element());
}

bool is_same_operator(const abi::Node& node, const abi::Registration& registration, const OperatorDef& op,
                      const SubgraphDef& subgraph) {
  const auto position = [&](const TensorDef* tensor) {
    return tensor == nullptr ? -1 : static_cast<int>(tensor - subgraph.tensors.data());
  };
  return delegation::builtin_numbered(registration.builtin_code) == op.builtin &&
         std::ranges::equal(node.inputs->items(), op.inputs, {}, {}, position) &&
         std::ranges::equal(node.outputs->items(), op.outputs, {}, {}, position);
}

bool has_same_operators(abi::Context& context, const SubgraphDef& subgraph) {
  return std::ranges::all_of(execution_plan(context), [&](int index) {
    abi::Node* node = nullptr;
    abi::Registration* registration = nullptr;
    require_layout(context.get_node(&context, index, &node, &registration) == abi::Status::ok && is_mapped(node) &&
                       is_list(node->inputs) && is_list(node->outputs) && registration != nullptr,
                   "its nodes");
    return index >= std::ssize(subgraph.operators) ||
           is_same_operator(*node, *registration, subgraph.operators[index], subgraph);
  });
}

}  // namespace

bool has_known_functions(const abi::Context& context) {
  return is_code(context.get_execution_plan) && is_code(context.resize_tensor) && is_code(context.report_error) &&
         is_code(context.get_node) && is_code(context.replace_nodes) && is_code(context.preview_partitions);
}

std::string_view find_model_bytes(const abi::Context& context) {
  require_layout(has_known_functions(context) && context.tensor_count < kMostItems &&
                     (context.tensor_count == 0 || is_mapped(context.tensors, context.tensor_count)),
                 "its context");
  const std::span<const abi::Tensor> tensors(context.tensors, context.tensor_count);
  require_layout(std::ranges::all_of(tensors, is_plausible), "its tensors");
  const auto constant = std::ranges::find_if(tensors, [](const abi::Tensor& tensor) {
    return tensor.storage == abi::Storage::read_only && tensor.allocation != nullptr;
  });
  if (constant == tensors.end()) return {};

  const abi::Allocation* file = constant->allocation;
  require_layout(
      is_mapped(file) && is_mapped(file->methods) && is_code(file->methods->base) && is_code(file->methods->bytes),
      "the model's memory");
  const auto* start = static_cast<const char*>(file->methods->base(file));
  const size_t size = file->methods->bytes(file);
  require_layout(size >= 8 && is_mapped(start, size) && std::string_view(start + 4, 4) == "TFL3", "the model's memory");
  return {start, size};
}

std::vector<size_t> matching_subgraphs(abi::Context& context, const delegation::TfliteFile& file,
                                       std::string_view bytes) {
  std::vector<size_t> matches;
  bool has_tensors = false;
  for (size_t index = 0; index < file.subgraphs().size(); ++index) {
    const SubgraphDef& subgraph = file.subgraphs()[index];
    // Kernels add tensors of their own after the file's.
    const auto is_same = [&](const TensorDef& tensor) {
      const auto position = static_cast<size_t>(&tensor - subgraph.tensors.data());
      return position < context.tensor_count && is_same_tensor(context.tensors[position], tensor, file.bytes(), bytes);
    };
    const auto is_constant = [](const TensorDef& tensor) { return !tensor.data.empty(); };
    if (std::ranges::none_of(subgraph.tensors, is_constant) || !std::ranges::all_of(subgraph.tensors, is_same))
      continue;
    has_tensors = true;
    if (has_same_operators(context, subgraph)) matches.push_back(index);
  }
  require_layout(!matches.empty(), has_tensors ? "its nodes" : "its tensors");
  return matches;
}

std::vector<int> execution_plan(abi::Context& context) {
  abi::IntArray* plan = nullptr;
  require_layout(context.get_execution_plan(&context, &plan) == abi::Status::ok && is_list(plan) &&
                     std::ranges::all_of(plan->items(), [](int index) { return index >= 0; }),
                 "its execution plan");
  return {plan->items().begin(), plan->items().end()};
}

std::vector<std::vector<int>> partitions_of(abi::Context& context, std::span<const int64_t> nodes) {
  abi::Partition* partitions = nullptr;
  int count = 0;
  require(context.preview_partitions(&context, int_array(nodes).get(), &partitions, &count), "split the graph");
  require_layout(count == 0 || (count > 0 && is_mapped(partitions, count)), "its partitions");
  std::vector<std::vector<int>> sets;
  std::vector<int64_t> all;
  for (const abi::Partition& partition : std::span(partitions, count)) {
    require_layout(is_list(partition.nodes), "its partitions");
    std::ranges::sort(sets.emplace_back(partition.nodes->items().begin(), partition.nodes->items().end()));
    all.insert(all.end(), sets.back().begin(), sets.back().end());
  }
  std::vector<int64_t> asked(nodes.begin(), nodes.end());
  std::ranges::sort(all);
  std::ranges::sort(asked);
  require_layout(all == asked, "its partitions");
  return sets;
}

}  // namespace brink::litert
