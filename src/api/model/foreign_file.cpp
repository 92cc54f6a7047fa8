#include "api/model/foreign_file.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/errors.h"
#include "formats/common/encoding/wire.h"

namespace brink {
namespace {

constexpr std::string_view kExpected = "expected an ONNX, TensorFlow, TFLite or OpenVINO IR model";

struct Kind {
  std::string_view what;
  std::string_view hint;
  /// For the hint's placeholder.
  std::optional<Remedy::Kind> remedy = {};
};

constexpr std::string_view kIsInput = "the model comes first, and its inputs are given with {}";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kExport = "export the model to ONNX from the program that made it";
constexpr Kind kImage{"an image", kIsInput, Remedy::input_data};
constexpr Kind kCompressed{"a compressed archive", kUnpack};
constexpr Kind kPyTorch{"a PyTorch file", "load it in PyTorch and call torch.onnx.export()"};
constexpr Kind kKeras{
    "a Keras or HDF5 file",
    "load it in Keras and write a SavedModel with model.export(), or convert it with tf.lite.TFLiteConverter"};
constexpr Kind kCaffe{"a Caffe model", "convert it to ONNX first"};
constexpr Kind kWebPage{"a web page", "the download saved the page around the file; fetch the raw file"};
constexpr Kind kWeightsOnly{"a file of weights without a graph", kExport};
constexpr Kind kDarknet{"a Darknet model", "convert it to ONNX or to a frozen TensorFlow graph first"};

struct Signature {
  size_t offset;
  std::string_view bytes;
  Kind kind;
};

constexpr Signature kSignatures[] = {
    {0, "\x89PNG", kImage},
    {0, "\xff\xd8\xff", kImage},
    {0, "GIF8", kImage},
    {8, "WEBP", kImage},
    {8, "WAVE", {"a sound", kIsInput, Remedy::input_data}},
    {0, "\x93NUMPY", {"a NumPy array", kIsInput, Remedy::input_data}},
    {0, "\x89HDF", kKeras},
    {0, "\x80\x02\x8a\x0a", kPyTorch},
    {0, "\x1f\x8b", kCompressed},
    {0, "BZh", kCompressed},
    {0,
     "\xfd"
     "7zXZ",
     kCompressed},
    {0, "\x28\xb5\x2f\xfd", kCompressed},
    {257, "ustar", {"a tar archive", kUnpack}},
    {0, "GGUF", kWeightsOnly},
    {8, "{\"", kWeightsOnly},
    {4, "ORTM", {"in ONNX Runtime's own format", "use the .onnx file that it was made from"}},
    {0, "7767517", {"an ncnn model", kExport}},
    {0, "BRINKSTA", {"a saved state", "{} reads it", Remedy::load_state}},
    {0,
     "\x7f"
     "ELF",
     {"a program or library", ""}},
    {0, "%PDF", {"a PDF document", ""}},
};

constexpr std::pair<std::string_view, Kind> kExtensions[] = {
    {".caffemodel", kCaffe},
    {".prototxt", kCaffe},
    {".pt", kPyTorch},
    {".pth", kPyTorch},
    {".weights", kDarknet},
    {".cfg", kDarknet},
    {".bmp", kImage},
    {".bin", {"a file of weights without a graph", "if it is OpenVINO IR, name the .xml beside it"}},
    {".params", {"an MXNet model", kExport}},
    {".pdmodel", {"a PaddlePaddle model", kExport}},
    {".mlmodel", {"a Core ML model", kExport}},
    {".engine", {"a TensorRT engine", "use the .onnx file that it was made from"}},
};

// Enough for the first names in an archive, and the first lines of a text.
constexpr size_t kHeadBytes = 4096;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

Kind kind_of_zip(std::string_view head) {
  if (contains(head, "data.pkl") || contains(head, "/data/0") || contains(head, "/code/")) return kPyTorch;
  if (contains(head, "keras_version")) return kKeras;
  if (contains(head, ".npy")) return {"a NumPy archive", kIsInput};
  return {"a zip archive", kUnpack};
}

std::optional<Kind> kind_of_text(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  const std::string text = lower_case(trim(head));
  if (text.starts_with("version https://git-lfs")) return Kind{"a Git LFS pointer", "fetch the file with git lfs pull"};
  if (text.starts_with("<") && (contains(text, "<html") || contains(text, "<!doctype html"))) return kWebPage;
  if (text.starts_with("<?xml")) return Kind{"XML whose root is not <net>", ""};
  if (text.starts_with("{")) return Kind{"JSON", ""};
  if (contains(text, "layer") && contains(text, "bottom:")) return kCaffe;
  if (text.starts_with("[net]")) return kDarknet;
  return std::nullopt;
}

bool is_caffe_weights(std::string_view bytes) {
  constexpr std::uint32_t kLayerField = 100;
  const auto fields = formats::wire::outline(bytes, 8);
  return std::any_of(fields.begin(), fields.end(), [](const formats::wire::Outline& field) {
    return field.number == kLayerField && field.type == formats::wire::Type::bytes;
  });
}

Kind kind_of(const MappedFile& file) {
  const std::string_view head = file.bytes().substr(0, kHeadBytes);
  if (head.empty()) return {"empty", "if it was downloaded or copied, that did not finish"};
  if (head.starts_with("PK\x03\x04")) return kind_of_zip(head);
  for (const auto& [offset, bytes, kind] : kSignatures) {
    if (head.substr(std::min(offset, head.size())).starts_with(bytes)) return kind;
  }
  if (const auto kind = kind_of_text(head)) return *kind;
  if (is_caffe_weights(file.bytes())) return kCaffe;
  for (const auto& [extension, kind] : kExtensions) {
    if (lower_case(file.path()).ends_with(extension)) return kind;
  }
  return {"none of these", "if it should be one, it is damaged or cut short; fetch or export it again"};
}

}  // namespace

void refuse_foreign_file(const MappedFile& file) {
  const auto [what, hint, remedy] = kind_of(file);
  throw InvalidModel("{}, but the file is {}{}{}", kExpected, what,
                     hint.empty() ? "" : "\n  hint: ", remedy ? Hint(hint, *remedy) : Hint("{}", hint));
}

void refuse_if_folder(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return;
  throw InvalidModel(
      "{}, but this is a folder\n  hint: name the model's file in it, or the folder that holds saved_model.pb",
      kExpected);
}

}  // namespace brink
