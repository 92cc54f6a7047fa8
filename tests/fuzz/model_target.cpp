#include <algorithm>

#include "api/ports.h"
#include "base/errors.h"
#include "brink/model.h"
#include "fuzz/targets.h"

namespace brink::fuzz {
namespace {

/// A valid model may take any time. Past these it is not run, or is cancelled.
constexpr std::int64_t kMostFlops = 2'000'000;
constexpr std::chrono::milliseconds kLongestRun{200};

Tensor sample_of(const TensorInfo& input) {
  std::vector<std::int64_t> shape;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>(1))) {
    shape.push_back(dimension.size.value_or(shape.empty() ? 1 : 6));
  }
  Tensor tensor(input.type, shape);
  // Small integers, which are mostly valid as indices and sizes.
  for (std::int64_t i = 0; i < std::min<std::int64_t>(tensor.size(), 1024); ++i) {
    tensor.data()[i * size_of(input.type)] = static_cast<std::byte>((i + 1) % 2);
    if (input.type == ElementType::f32) tensor.values<float>()[i] = static_cast<float>(i % 7) * 0.75F - 2;
  }
  return tensor;
}

void check_promise(const TensorInfo& promised, const Tensor& output) {
  if (!fits(output, promised)) {
    throw InternalError("output '{}' is {}, but the model promised {}", promised.name, output, promised);
  }
}

void compile_and_run(const Model& model, std::string_view device, std::span<const Tensor> inputs) {
  Request request = model.compile(device, {.threads = 1}).create_request();
  for (size_t i = 0; i < inputs.size(); ++i) request.set_input(i, inputs[i]);
  request.start();
  while (!request.wait_for(kLongestRun)) request.cancel();
  for (size_t i = 0; i < model.outputs().size(); ++i) check_promise(model.outputs()[i], request.output(i));
}

void use_model(std::string_view bytes, const std::string& path) {
  const Model model = Model::read(std::as_bytes(std::span(bytes)), path);
  model.operator_counts();
  model.weight_bytes();
  if (!model.unsupported().empty()) model.ways_out();
  is_accepted([&] { model.save(scratch_path(bytes.size() % 2 == 0 ? "saved.onnx" : "saved.xml")); });

  std::vector<Tensor> inputs;
  std::map<std::string, std::vector<std::int64_t>> open_shapes;
  for (const TensorInfo& input : model.inputs()) {
    inputs.push_back(sample_of(input));
    if (!input.static_shape()) open_shapes[input.name] = inputs.back().shape();
  }
  if ((open_shapes.empty() ? model : model.with_shapes(open_shapes)).flops() > kMostFlops) return;
  is_accepted([&] { compile_and_run(model, "REFERENCE", inputs); });
  compile_and_run(model, "CPU", inputs);
}

}  // namespace

void read_model(std::string_view bytes) { use_model(bytes, scratch_path("model")); }

void read_ir(std::string_view bytes) {
  const std::string_view xml = bytes.substr(0, bytes.find('\0'));
  scratch_file("model.bin", bytes.substr(std::min(xml.size() + 1, bytes.size())));
  use_model(xml, scratch_path("model.xml"));
}

}  // namespace brink::fuzz
