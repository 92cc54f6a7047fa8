#include "api/model_access.h"
#include "brink/model.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/picture.h"
#include "data/sound.h"
#include "extension/simplegpu/layer.h"
#include "fuzz/targets.h"
#include "graph/operators/build.h"

namespace brink::fuzz {
namespace {

/// As docs/state.md defines it. Without it, hardly any input would get past the header.
std::string with_checksum(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return std::string(bytes).append(reinterpret_cast<const char*>(&hash), sizeof hash);
}

CompiledModel running_sum() {
  Graph graph;
  Builder b(graph);
  const ValueId total = graph.add_state("total", Tensor(ElementType::f32, {1}));
  const ValueId next = ops::add(b, total, graph.add_input("x", {ElementType::f32, {1}}));
  graph.write_state(total, next);
  graph.add_output("y", next);
  return ModelAccess::from_graph(std::move(graph), "sum.onnx", "ONNX").compile("CPU", {.threads = 1});
}

/// One node of the type Mine, with attributes of several kinds.
constexpr std::string_view kCustomModel = R"(<net name="custom" version="11"><layers>
  <layer id="0" name="x" type="Parameter" version="opset1"><data shape="2,3,5,4" element_type="f32"/>
    <output><port id="0" precision="FP32"><dim>2</dim><dim>3</dim><dim>5</dim><dim>4</dim></port></output></layer>
  <layer id="1" name="mine" type="Mine" version="extension"><data factor="2.5" on="True" sizes="2,-3" whole="2"/>
    <input><port id="0"/><port id="1"/></input>
    <output><port id="2" precision="FP32"><dim>2</dim><dim>3</dim><dim>5</dim><dim>4</dim></port></output></layer>
  <layer id="2" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer></layers>
  <edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
    <edge from-layer="0" from-port="0" to-layer="1" to-port="1"/>
    <edge from-layer="1" from-port="2" to-layer="2" to-port="0"/></edges></net>)";

}  // namespace

void read_arrays(std::string_view bytes) {
  if (!bytes.starts_with(cli::kZipMagic)) {
    cli::read_npy(bytes);
    return;
  }
  for (const auto& entry : cli::npz_entries(MappedFile::from_memory(std::string(bytes), "arrays"))) {
    cli::read_array(entry);
  }
}

void read_media(std::string_view bytes) {
  const bool is_open = bytes.size() % 2 == 0;
  const Dimension length = is_open ? Dimension{} : Dimension{12};
  if (cli::is_wav(bytes)) {
    cli::read_wav(bytes, {"sound", is_open ? ElementType::f32 : ElementType::i16, {{{1}, length}}}, {});
  } else if (cli::is_picture(bytes)) {
    cli::read_picture(bytes, {"picture", ElementType::f32, {{{1}, {3}, length, length}}}, {});
  }
}

void read_state(std::string_view bytes) {
  static const CompiledModel model = running_sum();
  Request request = model.create_request();
  request.load_state(scratch_file("state", with_checksum(bytes)));
  request.set_input(0, Tensor(ElementType::f32, {1}));
  request.infer();
}

void read_gpu_layers(std::string_view bytes) {
  static const std::string source = scratch_file("kernel.cl", "__kernel void work(__global float* x) {}\n");
  ReadOptions options;
  options.extensions.load_gpu_layers(scratch_file("layers.xml", bytes));
  const Model model = Model::read(std::as_bytes(std::span(kCustomModel)), scratch_path("custom.xml"), options);
  const Graph& graph = ModelAccess::graph(model);
  for (const Node* node : ops::custom_nodes(graph)) simplegpu::plan_launch(graph, *node);
}

}  // namespace brink::fuzz
