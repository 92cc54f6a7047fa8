#include "kernel.h"

#include <algorithm>
#include <utility>

#include "api.h"
#include "base/errors.h"

namespace brink::litert {
namespace {

std::vector<size_t> numbers_of(const std::vector<TensorInfo>& ports, const delegation::SubgraphDef& subgraph) {
  std::vector<size_t> numbers;
  for (const TensorInfo& port : ports) {
    const auto found = std::ranges::find(subgraph.tensors, port.name, &delegation::TensorDef::name);
    if (found == subgraph.tensors.end()) throw InternalError("the subgraph lacks the tensor '{}'", port.name);
    numbers.push_back(static_cast<size_t>(found - subgraph.tensors.begin()));
  }
  return numbers;
}

std::vector<int64_t> sizes_of(const abi::Tensor& tensor) {
  return {tensor.dims->items().begin(), tensor.dims->items().end()};
}

void resize(abi::Context& context, abi::Tensor& tensor, const std::vector<int64_t>& shape) {
  require(context.resize_tensor(&context, &tensor, int_array(shape).release()), "resize a tensor");
}

Tensor view_of(const abi::Tensor& tensor, const TensorInfo& port) {
  if (element_type(tensor) != port.type) throw InvalidModel("'{}' is not {} in LiteRT", port.name, port.type);
  if (tensor.bytes == 0) return {port.type, sizes_of(tensor)};
  return Tensor::wrap(port.type, sizes_of(tensor), tensor.data);
}

void copy_output(abi::Context& context, abi::Tensor& tensor, const Tensor& result, const TensorInfo& port) {
  if (tensor.storage == abi::Storage::dynamic) resize(context, tensor, result.shape());
  if (element_type(tensor) != result.type() || sizes_of(tensor) != result.shape() ||
      tensor.bytes != result.size_bytes()) {
    throw InvalidModel("'{}' comes out as {}, which does not fit LiteRT's tensor", port.name, result);
  }
  std::copy_n(result.data(), result.size_bytes(), static_cast<std::byte*>(tensor.data));
}

}  // namespace

Kernel::Kernel(std::shared_ptr<delegation::Session> session, std::shared_ptr<const delegation::TfliteFile> file,
               delegation::TflitePart part, CompileOptions options)
    : session_(std::move(session)), file_(std::move(file)), part_(std::move(part)), options_(std::move(options)) {
  load();
}

void Kernel::load() {
  const Model model = file_->read(part_).value();
  piece_ = std::make_unique<delegation::Piece>(session_, model, file_->hash_of(part_), options_);
  inputs_ = numbers_of(model.inputs(), file_->subgraphs()[part_.subgraph]);
  outputs_ = numbers_of(model.outputs(), file_->subgraphs()[part_.subgraph]);
  model_ = model;
  print_notices(*session_);
}

void Kernel::make_room_for(const std::map<std::string, std::vector<int64_t>>& shapes) {
  bool all_fit = true;
  for (const TensorInfo& input : model_->inputs()) {
    if (!input.shape) continue;
    const std::vector<int64_t>& given = shapes.at(input.name);
    const bool has_rank = input.shape->size() == given.size();
    Ints roomy(given.size(), -1);
    bool fits = has_rank;
    for (size_t axis = 0; has_rank && axis < given.size(); ++axis) {
      const std::optional<int64_t>& size = (*input.shape)[axis].size;
      if (size == given[axis]) roomy[axis] = *size;
      fits = fits && (!size || size == given[axis]);
    }
    if (!fits) part_.shapes[input.name] = roomy;
    all_fit = all_fit && fits;
  }
  if (!all_fit) load();
}

void Kernel::prepare(abi::Context& context) {
  return_memory(context);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (size_t i = 0; i < inputs_.size(); ++i) shapes[model_->inputs()[i].name] = sizes_of(context.tensors[inputs_[i]]);
  make_room_for(shapes);
  const bool is_fixed = std::ranges::all_of(model_->inputs(), [](const auto& input) { return !!input.static_shape(); });
  const Model sized = is_fixed ? *model_ : model_->with_shapes(shapes);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    abi::Tensor& tensor = context.tensors[outputs_[i]];
    // If LiteRT's own kernel was prepared earlier, its readers would take this for a constant. Both kinds are on the
    // heap.
    if (tensor.storage == abi::Storage::prepared) tensor.storage = abi::Storage::dynamic;
    if (const auto shape = sized.outputs()[i].static_shape()) {
      resize(context, tensor, *shape);
    } else if (tensor.storage != abi::Storage::dynamic) {
      tensor.storage = abi::Storage::dynamic;
      tensor.data = nullptr;
    }
  }
}

void Kernel::invoke(abi::Context& context) {
  return_memory(context);
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs.push_back(view_of(context.tensors[inputs_[i]], model_->inputs()[i]));
  }
  piece_->run(inputs, [&](const std::vector<Tensor>& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      abi::Tensor& tensor = context.tensors[outputs_[i]];
      copy_output(context, tensor, results[i], model_->outputs()[i]);
      if (tensor.storage == abi::Storage::dynamic && tensor.bytes == 0) {
        hidden_memory_[outputs_[i]] = std::exchange(tensor.data, nullptr);
      }
    }
  });
  print_notices(*session_);
}

void Kernel::return_memory(abi::Context& context) {
  for (const auto& [number, memory] : hidden_memory_) {
    if (context.tensors[number].data == nullptr) context.tensors[number].data = memory;
  }
  hidden_memory_.clear();
}

void print_notices(delegation::Session& session) {
  for (const std::string& line : session.take_notices()) print(line);
}

}  // namespace brink::litert
