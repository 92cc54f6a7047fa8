#include "base/files/steady_reading.h"
#include "brink/new_op.h"
#include "brink/onnx_header.h"
#include "module.h"

namespace brink::python {

void assign(InputChoice& target, nb::handle choice, Here) {
  Fields{choice}("name", target.name)("shape", target.shape)("dtype", target.type)("frozen", target.frozen);
}

void assign(Extensions& target, nb::handle extensions, Here) {
  for (const nb::handle extension : extensions) {
    if (PyDict_Check(extension.ptr())) {
      target.add(value_of<CustomOperator>(extension));
    } else if (const std::string path = path_of(extension); lower_case(path).ends_with(".xml")) {
      target.load_gpu_layers(path);
    } else {
      target.load_library(path);
    }
  }
}

void assign(ReadOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("inputs", target.inputs)("outputs", target.outputs)("offload", target.offload.nodes);
  fields("offload_python", target.offload.python)("offload_timeout", target.offload.timeout_seconds);
  fields("signature", target.signature)("tags", target.tags);
  assign(target.extensions, fields["extensions"], Here());
}

void assign(InputPreprocessing& target, nb::handle change, Here) {
  const Fields fields(change);
  fields("name", target.name)("dtype", target.type)("mean", target.mean)("scale", target.scale);
  fields("layout", target.layout.model)("caller_layout", target.layout.caller);
  fields("reverse_channels", target.reverse_channels);
}

void assign(OutputLayout& target, nb::handle change, Here) {
  Fields{change}("name", target.name)("layout", target.layout.model)("caller_layout", target.layout.caller);
}

void assign(Preprocessing& target, nb::handle changes, Here) {
  Fields{changes}("inputs", target.inputs)("outputs", target.outputs)("batch", target.batch);
}

void assign(StatePair& target, nb::handle pair, Here) {
  Fields{pair}("read", target.read)("write", target.write)("name", target.name)("axis", target.axis);
}

void assign(TimeAxis& target, nb::handle axis, Here) { Fields{axis}("input", target.input)("axis", target.axis); }

void assign(StreamOptions& target, nb::handle options, Here) {
  Fields{options}("axes", target.axes)("chunk", target.chunk)("windows", target.windows)("length", target.length);
}

void assign(SaveOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("compress_to_fp16", target.compress_to_fp16)("fuse", target.fuse)("name", target.name);
  fields("target", target.target)("opset", target.opset);
}

void assign(CompileOptions& target, nb::handle options, Here) {
  const Fields fields(options);
  fields("threads", target.threads)("counters", target.counters)("settings", target.settings);
  fields("affinity", target.affinity)("calibration", target.calibration);
  fields("max_state_length", target.max_state_length)("seed", target.seed);
}

nb::object py(const StatePair& pair, Here) { return tuple_of(pair.read, pair.write, pair.name, pair.axis); }
nb::object py(const OperatorCount& count, Here) { return tuple_of(count.op, count.count); }
nb::object py(const OffloadedPiece::Node& node, Here) { return tuple_of(node.name, node.op); }
nb::object py(const OffloadedPiece& piece, Here) { return record("OffloadedPiece", piece.framework, piece.nodes); }

nb::object py(const UnsupportedOperation& node, Here) {
  return record("UnsupportedOperation", node.name, node.op, node.reason);
}

nb::object py(const OnnxHeader::Port& port, Here) { return tuple_of(port.name, port.shape); }

nb::object py(const OnnxHeader& header, Here) {
  return record("OnnxHeader", header.producer_name, header.domain, header.model_version, header.description,
                header.graph_name, header.graph_description, header.inputs, header.outputs);
}

nb::object py(const StreamPort& port, Here) {
  return record("StreamPort", port.name, port.axis, port.frames, port.delay, port.is_answer_so_far);
}

nb::object py(const StreamInfo& info, Here) {
  return record("StreamInfo", info.inputs, info.outputs, info.chunk, info.latency, info.assumptions);
}

namespace {

/// A pickle needs the model's files as they were, and scripts export to the same path again and again. Past this size,
/// a copy would cost too much.
constexpr size_t kCopyLimitBytes = size_t{128} << 20;
/// Past this size the copy is on the disk, since it is seldom read and would double the memory that the weights take.
constexpr size_t kMemoryLimitBytes = size_t{2} << 20;

/// Gives the model and, by path, each file that it was read from: its bytes, or the FileVersion of a large one.
nb::object read_model(nb::handle given_path, nb::handle content, nb::handle given_options) {
  const std::string path = path_of(given_path);
  const auto options = value_of<ReadOptions>(given_options);
  const Tensor bytes = content.is_none() ? Tensor() : to_tensor(content, "the content of", path);
  FileCapture capture(kCopyLimitBytes, kMemoryLimitBytes);
  BoundModel bound{without_gil([&] {
    return bytes ? Model::read({bytes.data(), bytes.size_bytes()}, path, options) : Model::read(path, options);
  })};
  nb::dict files;
  for (const std::string& name : bound.model.files()) {
    const auto found = capture.files.find(name);
    if (found == capture.files.end()) continue;
    const auto& version = found->second.version;
    files[py(name)] =
        version ? py(std::vector<int64_t>(version->begin(), version->end())) : bytes_of(found->second.content);
  }
  return tuple_of(nb::cast(std::move(bound)), nb::object(files));
}

template <auto kGetter>
nb::object get(const BoundModel& self) {
  return py((self.model.*kGetter)(), Here());
}

template <class Argument, auto kChange>
BoundModel changed(const BoundModel& self, nb::handle given) {
  const auto argument = value_of<Argument>(given);
  return {without_gil([&] { return (self.model.*kChange)(argument); })};
}

BoundModel streaming(const BoundModel& self, nb::handle given) {
  const auto options = value_of<StreamOptions>(given);
  const StreamingModel form = without_gil([&] { return StreamingModel(self.model, options); });
  return {form.model(), form};
}

nb::object unsupported(const BoundModel& self, nb::handle given) {
  const std::string device = text_of(given);
  return py(without_gil([&] { return self.model.unsupported(device); }));
}

nb::object save(const BoundModel& self, nb::handle given_path, nb::handle given_options) {
  const std::string path = path_of(given_path);
  const auto options = value_of<SaveOptions>(given_options);
  const SaveReport report = without_gil([&] { return self.model.save(path, options); });
  return record("SaveReport", report.files, report.kept_in_f32);
}

/// After `is_last`, `self` is good for nothing.
BoundCompiledModel compile(BoundModel& self, nb::handle given_device, nb::handle given_options, bool is_last) {
  const std::string device = text_of(given_device);
  const auto options = value_of<CompileOptions>(given_options);
  const auto compiled = [&] {
    return is_last ? std::move(self.model).compile(device, options) : self.model.compile(device, options);
  };
  return {without_gil(compiled), self.form};
}

nb::object write_project(const BoundModel& self, nb::handle op, nb::handle folder, nb::handle tool) {
  return py(write_operator_project(self.model, text_of(op), {.folder = path_of(folder), .tool = path_of(tool)}));
}

}  // namespace

void bind_model(nb::module_& module) {
  module.def("read_model", read_model, nb::arg(), kMayBeNone, nb::arg());
  nb::class_<BoundModel>(module, "Model")
      .def("format", get<&Model::format>)
      .def("metadata", get<&Model::metadata>)
      .def("signatures", get<&Model::signatures>)
      .def("signature", get<&Model::signature>)
      .def("onnx_header", [](const BoundModel& self) { return py(onnx_header(self.model)); })
      .def("inputs", get<&Model::inputs>)
      .def("outputs", get<&Model::outputs>)
      .def("states", get<&Model::states>)
      .def("operator_counts", get<&Model::operator_counts>)
      .def("flops", get<&Model::flops>)
      .def("weight_bytes", get<&Model::weight_bytes>)
      .def("offloaded", get<&Model::offloaded>)
      .def("unsupported", unsupported)
      .def("with_shapes", changed<std::map<std::string, std::vector<int64_t>>, &Model::with_shapes>)
      .def("with_preprocessing", changed<Preprocessing, &Model::with_preprocessing>)
      .def("with_state", changed<std::vector<StatePair>, &Model::with_state>)
      .def("cache_pairs", get<&Model::cache_pairs>)
      .def("with_recurrent_state", changed<bool, &Model::with_recurrent_state>)
      .def("streaming", streaming)
      .def("stream_info", [](const BoundModel& self) { return py(self.form.value().info()); })
      .def("save", save)
      .def("compile", compile)
      .def("write_operator_project", write_project);
}

}  // namespace brink::python
