#pragma once

#include <map>

#include "base/files/mapped_file.h"
#include "base/hash.h"
#include "formats/ir/model.h"

// The .bin file. One that brink wrote ends with a stamp of its contents, which the .xml repeats: no two files can be
// replaced in one step, and the stamp shows up halves that do not belong together.
namespace brink::formats::ir {

/// "model.bin" for "model.xml".
std::string weights_path(const std::string& xml_path);

class WeightsReader {
 public:
  /// Throws unless the file holds every constant of the document. A model without constants needs no file.
  WeightsReader(const std::string& path, const Document& document);

  /// The value of a Const layer. Integers of under a byte widen to i8 or u8, and floats of a byte or less to f32.
  Tensor read(const Layer& constant) const;

 private:
  MappedFile file_;
};

/// Collects tensors without copying them, and gives equal ones the same place.
class WeightsWriter {
 public:
  /// The attributes of the Const layer that holds `tensor`, or the `nibbles` whose bytes that is.
  Attributes place(const Tensor& tensor, const OutputPort* nibbles = nullptr);
  std::string stamp() const;
  void write(OutputFile& file) const;

 private:
  struct Placed {
    Tensor tensor;
    size_t offset;
  };

  std::vector<Placed> placed_;
  std::multimap<Hash128, size_t> by_hash_;
  size_t end_ = 0;
  Hash128 digest_;
};

}  // namespace brink::formats::ir
