#include "formats/tflite/reader.h"

#include "formats/tflite/read/translator.h"

namespace brink::formats::tflite {

bool recognizes(std::string_view bytes) { return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3"; }

Graph read(const MappedFile& file, const ReadOptions& options, tf_ops::FlexTranslation flex) {
  return import_model(parse_model(file.bytes(), options.signature), file, options, flex);
}

}  // namespace brink::formats::tflite
