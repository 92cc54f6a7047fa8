#pragma once

#include <memory>

#include "data/disk_file.h"
#include "data/npy.h"
#include "data/npz.h"

namespace brink::cli {

/// An .npy array, alone or in an archive, that is read a few rows at a time. Its memory does not grow with the array,
/// unless that is in Fortran order. Reading onwards is cheap; going back starts from the front.
class ArrayRows {
 public:
  /// Without an entry, the whole file is the array.
  ArrayRows(DiskFile file, std::optional<NpzEntry> entry);
  ArrayRows(const ArrayRows&) = delete;
  ArrayRows& operator=(const ArrayRows&) = delete;
  ~ArrayRows();

  ElementType type() const { return layout_.type; }
  const std::vector<int64_t>& shape() const { return layout_.shape; }
  /// The elements from `first` on, in row-major order, as a tensor of that shape.
  Tensor read(int64_t first, const Ints& shape);

 private:
  class Bytes;

  std::unique_ptr<Bytes> bytes_;
  NpyLayout layout_;
  /// Only in Fortran order.
  Tensor whole_;
};

}  // namespace brink::cli
