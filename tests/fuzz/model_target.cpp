#include <algorithm>
#include <filesystem>

#include "api/ports.h"
#include "base/errors.h"
#include "brink/model.h"
#include "formats/common/encoding/encoder.h"
#include "formats/tensorflow/model.h"
#include "formats/tensorflow/saved_model/sorted_table.h"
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

std::string varint(size_t value) {
  return formats::Encoder().integer(1, static_cast<int64_t>(value)).bytes().substr(1);
}

/// A table in LevelDB's format, with that one block of entries.
std::string table_around(std::string_view entries) {
  std::string table;
  const auto add_block = [&](std::string block) {
    const std::string handle = varint(table.size()) + varint(block.size());
    block += '\0';
    const std::uint32_t checksum = formats::tensorflow::masked_checksum(block);
    table.append(block).append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
    return handle;
  };
  const std::string handle = add_block(std::string(entries));
  std::string footer = varint(0) + varint(0);
  footer += add_block(varint(0) + varint(0) + varint(handle.size()) + handle + std::string(4, '\0'));
  footer.resize(40);
  return table + footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
}

}  // namespace

void read_model(std::string_view bytes) { use_model(bytes, scratch_path("model")); }

void read_ir(std::string_view bytes) {
  const std::string_view xml = bytes.substr(0, bytes.find('\0'));
  scratch_file("model.bin", bytes.substr(std::min(xml.size() + 1, bytes.size())));
  use_model(xml, scratch_path("model.xml"));
}

void read_saved_model(std::string_view bytes) {
  using formats::tensorflow::bytes_of;
  std::filesystem::create_directory(scratch_path("variables"));
  scratch_file("variables/variables.index", table_around(bytes_of(bytes, 2)));
  scratch_file("variables/variables.data-00000-of-00001", bytes_of(bytes, 3));
  use_model(bytes_of(bytes, 1), scratch_path("saved_model.pb"));
}

}  // namespace brink::fuzz
