#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>

#include "brink/compiled_model.h"
#include "brink/extensions.h"
#include "brink/offload.h"
#include "brink/preprocessing.h"

namespace brink {

/// An input to choose, reshape, retype or freeze.
struct InputChoice {
  /// A model input, or an inner tensor to cut at; "name:port" and "port:name" work too. Empty for the only input.
  std::string name;
  /// -1 leaves a size open.
  std::optional<std::vector<std::int64_t>> shape = {};
  std::optional<ElementType> type = {};
  /// Makes it a constant with these elements.
  std::optional<std::vector<double>> frozen = {};
};

struct ReadOptions {
  /// These come first among the model's inputs, in this order.
  std::vector<InputChoice> inputs = {};
  /// If not empty, exactly these tensors are the outputs, in this order.
  std::vector<std::string> outputs = {};
  /// The user's own operators. They come before brink's.
  Extensions extensions = {};
  OffloadOptions offload = {};
  /// The signature of a SavedModel or a TFLite file to read. The inputs and outputs then have its names.
  std::string signature = {};
  /// Choose among the graphs of a SavedModel. If empty, its only graph, or else the one tagged "serve".
  std::vector<std::string> tags = {};
  /// The path of one of the Model Optimizer's JSON files for YOLO. Its RegionYolo results become the outputs.
  std::string transformations_config = {};
};

struct SaveOptions {
  /// Stores f32 weights as f16, except those that would overflow.
  bool compress_to_fp16 = false;
  /// Folds scales and shifts into the weights of the layers beside them.
  bool fuse = true;
  /// The model's name inside the file. If empty, the file's name less its extension.
  std::string name = {};
  /// For IR: "openvino-2022.3" or "openvino-2021.4", the release that has to load it. If empty, today's.
  std::string target = {};
  /// For ONNX: the opset. By default 17, or the oldest later one that the model needs.
  std::optional<std::int64_t> opset = {};
};

struct SaveReport {
  /// Every file that was written, the model itself first.
  std::vector<std::string> files;
  /// The weights that compress_to_fp16 left alone.
  std::vector<std::string> kept_in_f32;
  /// The version of the IR, or the opset of the ONNX model.
  std::int64_t version = 0;
};

/// `read` takes the value that `write` had one inference earlier. It starts as zeros or, if it grows, empty.
struct StatePair {
  /// An input, which then is none any more, or an inner tensor.
  std::string read;
  /// An output, which then is none any more, or an inner tensor.
  std::string write;
  /// The state's name. If empty, `read`.
  std::string name = {};
  /// The axis along which it grows. It need not be given where `write` is `read` with more appended.
  std::optional<std::int64_t> axis = {};
};

struct OperatorCount {
  /// In the source format's own words.
  std::string op;
  std::int64_t count = 0;
};

/// A node of the source model that a device cannot run.
struct UnsupportedOperation {
  std::string name;
  std::string op;
  std::string reason;
};

/// A model as it was read, for no device yet. It never changes: copies are cheap, and each with_...() makes a new one.
class Model {
 public:
  /// Reads ONNX, a frozen TensorFlow graph, TFLite or OpenVINO IR. The content decides which, not the extension.
  static Model read(const std::string& path, const ReadOptions& options = {});
  /// The same from a copy of `bytes`. `path` stands for them in messages, and says where weight files lie.
  static Model read(std::span<const std::byte> bytes, const std::string& path, const ReadOptions& options = {});

  /// "ONNX", "TensorFlow", "TFLite" or "OpenVINO IR".
  const std::string& format() const;
  /// The path that it was read from, and then those of the files that the source keeps weights in.
  std::vector<std::string> files() const;
  const std::map<std::string, std::string>& metadata() const;
  /// The signatures that a SavedModel or a TFLite file has, and the one that was read. Empty for other models.
  const std::vector<std::string>& signatures() const;
  const std::string& signature() const;
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::vector<TensorInfo>& states() const;
  /// The position in inputs() or outputs(). Takes TensorFlow's ":0", and answers a wrong name with the nearest ones.
  std::size_t input_index(std::string_view name) const;
  std::size_t output_index(std::string_view name) const;

  /// The most frequent first.
  std::vector<OperatorCount> operator_counts() const;
  /// Arithmetic operations in one inference, a multiply-add being two. Nothing if they depend on an open size or
  /// on a node that brink cannot run.
  std::optional<std::int64_t> flops() const;
  std::int64_t weight_bytes() const;
  /// The nodes that compile() would refuse.
  std::vector<UnsupportedOperation> unsupported(std::string_view device = "CPU") const;
  /// What can be done about the nodes that brink itself lacks, each with its command. Empty if there are none.
  std::vector<std::string> ways_out() const;
  /// Those of a converted model are listed even if ReadOptions::offload did not allow them to run.
  std::vector<OffloadedPiece> offloaded() const;

  /// Gives the named inputs other shapes, where -1 leaves a size open.
  Model with_shapes(const std::map<std::string, std::vector<std::int64_t>>& shapes) const;
  Model with_preprocessing(const Preprocessing& preprocessing) const;
  /// Keeps tensors from one inference to the next. An open size in a state that does not grow follows the other inputs,
  /// or else is 1.
  Model with_state(const std::vector<StatePair>& pairs) const;
  /// The inputs and outputs that are the key-value caches of an exported decoder, for with_state(). They are found by
  /// their names, such as past_key_values.0.key and present.0.key, and their shapes. Throws if there are none.
  std::vector<StatePair> cache_pairs() const;
  /// Makes every LSTM, GRU, RNN and loop go on where the last inference left off, as OpenVINO's LowLatency2 does. They
  /// start from zeros, or from the model's own constant initial values.
  Model with_recurrent_state(bool start_from_zeros = true) const;

  // Called on the last copy of a model, as std::move(model).compile(), these two free each weight once it is used.

  /// Optimises the model and writes it as ONNX if `path` ends in ".onnx", or as OpenVINO IR if it ends in ".xml".
  /// If that fails or is interrupted, earlier files stay whole.
  SaveReport save(const std::string& path, const SaveOptions& options = {}) const&;
  SaveReport save(const std::string& path, const SaveOptions& options = {}) &&;
  /// `device` is a name from available_devices(), in any letter case.
  CompiledModel compile(std::string_view device = "CPU", const CompileOptions& options = {}) const&;
  CompiledModel compile(std::string_view device = "CPU", const CompileOptions& options = {}) &&;

 private:
  friend struct ModelAccess;
  struct Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

}  // namespace brink
