#include "quantize/array_rows.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::cli {

/// The bytes of a file, or the unpacked ones of an entry in it.
class ArrayRows::Bytes {
 public:
  Bytes(DiskFile file, std::optional<NpzEntry> entry) : file_(std::move(file)), entry_(std::move(entry)) {}

  std::uint64_t size() const { return entry_ ? entry_->size : file_.size(); }

  std::string read(std::uint64_t offset, std::uint64_t count) {
    if (offset > size() || count > size() - offset) {
      throw InvalidArgument("it is cut short or damaged: expected {} bytes at offset {} of {}", count, offset, size());
    }
    if (!entry_) return file_.part(offset, count);
    if (!reader_ || offset < position_) {
      reader_.emplace(*entry_);
      position_ = 0;
    }
    while (position_ < offset) unpack(std::min(kPart, offset - position_));
    return unpack(count);
  }

 private:
  static constexpr std::uint64_t kPart = 1 << 21;

  std::string unpack(std::uint64_t count) {
    std::string bytes(count, '\0');
    reader_->read(bytes);
    position_ += count;
    return bytes;
  }

  DiskFile file_;
  std::optional<NpzEntry> entry_;
  std::optional<NpzEntryReader> reader_;
  std::uint64_t position_ = 0;
};

ArrayRows::ArrayRows(DiskFile file, std::optional<NpzEntry> entry)
    : bytes_(std::make_unique<Bytes>(std::move(file), std::move(entry))) {
  layout_ = read_npy_layout(bytes_->read(0, std::min(bytes_->size(), kLongestNpyHeader)));
  layout_.check_stored(bytes_->size());
  if (layout_.is_fortran_order) whole_ = npy_elements(layout_, bytes_->read(layout_.data_offset, layout_.data_bytes()));
}

ArrayRows::~ArrayRows() = default;

Tensor ArrayRows::read(int64_t first, const Ints& shape) {
  NpyLayout part = layout_;
  part.shape = shape;
  const std::uint64_t offset = first * size_of(type());
  if (whole_) return Tensor::copy_of(type(), shape, {whole_.data() + offset, part.data_bytes()});
  return npy_elements(part, bytes_->read(layout_.data_offset + offset, part.data_bytes()));
}

}  // namespace brink::cli
