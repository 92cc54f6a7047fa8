#pragma once

#include "base/files/mapped_file.h"
#include "formats/tensorflow/saved_model/sorted_table.h"

namespace brink::formats::tensorflow {

/// A tensor of a checkpoint, as RestoreV2 asks for it.
struct BundleKey {
  std::string name;
  /// Empty for the whole. A part of a partitioned variable has the whole's sizes and its own ranges: "10 4 0,5:-".
  std::string part;
};

/// A checkpoint: PREFIX.index says where each tensor lies in the shards, PREFIX.data-00000-of-00001 and so on.
class Bundle {
 public:
  /// Opens the shards. Errors name the file at fault.
  explicit Bundle(MappedFile index);

  std::vector<std::string> paths() const;
  /// Throws InvalidModel if it is not there, or does not have the checksum that was saved.
  Tensor tensor(const BundleKey& key) const;

 private:
  std::string_view entry_for(const BundleKey& key) const;

  MappedFile index_;
  SortedTable entries_;
  std::vector<MappedFile> shards_;
};

}  // namespace brink::formats::tensorflow
