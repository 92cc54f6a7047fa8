#include "formats/onnx/reader.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/encoding/wire.h"
#include "formats/onnx/read/translator.h"

namespace brink::formats::onnx {

bool recognizes(std::string_view bytes) {
  // A model opens with its IR version, a small number. No other format that brink reads starts with a varint field 1.
  constexpr std::uint64_t kImplausibleIrVersion = 100;
  const auto fields = wire::outline(bytes, 4);
  if (fields.empty() || fields[0].number != 1 || fields[0].type != wire::Type::varint) return false;
  if (fields[0].value == 0 || fields[0].value >= kImplausibleIrVersion) return false;
  return std::all_of(fields.begin() + 1, fields.end(), [](const wire::Outline& field) {
    return field.number >= 2 && field.number <= 26 &&
           field.type == (field.number == 5 ? wire::Type::varint : wire::Type::bytes);
  });
}

Graph read(const MappedFile& file, const ReadOptions& options) {
  constexpr int64_t kNewestOpset = 29;
  ModelProto model = parse_model(file.bytes());
  if (model.opset > kNewestOpset) {
    throw Unsupported("the model uses opset {}, and brink knows them up to {}\n  hint: export it with an older opset",
                      model.opset, kNewestOpset);
  }
  return import_model(std::move(model), file, options);
}

}  // namespace brink::formats::onnx
