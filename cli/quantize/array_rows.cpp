#include "quantize/array_rows.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "data/bytes.h"

namespace brink::cli {

/// The unpacked bytes of an entry, in order.
class ArrayRows::Bytes {
 public:
  Bytes(MappedFile file, std::optional<ZipEntry> entry)
      : file_(std::move(file)),
        has_checksum_(entry.has_value()),
        entry_(entry.value_or(ZipEntry{"", file_.bytes(), false, file_.bytes().size(), 0})) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() { inflateEnd(&stream_); }

  std::uint64_t size() const { return entry_.deflated ? entry_.size : entry_.packed.size(); }

  std::string read(std::uint64_t offset, std::uint64_t count) {
    if (offset > size() || count > size() - offset) {
      throw InvalidArgument("it is cut short or damaged: expected {} bytes at offset {} of {}", count, offset, size());
    }
    if (offset < position_) rewind();
    std::string bytes;
    while (position_ < offset + count) {
      if (position_ <= offset) bytes.clear();  // What was only skipped.
      append_next(bytes, std::min(kPart, (position_ < offset ? offset : offset + count) - position_));
    }
    return bytes.substr(bytes.size() - count);
  }

 private:
  static constexpr std::uint64_t kPart = 1 << 20;

  void rewind() {
    inflateReset(&stream_);
    position_ = consumed_ = checksum_ = 0;
  }

  void append_next(std::string& bytes, std::uint64_t count) {
    const std::uint64_t start = consumed_;
    bytes.resize(bytes.size() + count);
    auto* const target = reinterpret_cast<Bytef*>(bytes.data() + bytes.size() - count);
    if (entry_.deflated) {
      inflate_to(target, count);
    } else {
      std::memcpy(target, entry_.packed.data() + consumed_, count);
      consumed_ += count;
    }
    // A tensor over a mapped file gives its pages back when it goes. The kernel maps neighbours too, hence the lead.
    const std::uint64_t from = start - std::min(start, 4 * kPart);
    file_.tensor(ElementType::u8, {static_cast<int64_t>(consumed_ - from)},
                 entry_.packed.substr(from, consumed_ - from));

    checksum_ = crc32_z(checksum_, target, count);
    position_ += count;
    if (has_checksum_ && position_ == size() && checksum_ != entry_.checksum) {
      throw InvalidArgument("it is damaged: its checksum is wrong");
    }
  }

  void inflate_to(Bytef* target, std::uint64_t count) {
    stream_.next_out = target;
    stream_.avail_out = count;
    while (stream_.avail_out > 0) {
      const std::uint64_t offered = std::min<std::uint64_t>(kPart, entry_.packed.size() - consumed_);
      stream_.next_in = reinterpret_cast<const Bytef*>(entry_.packed.data() + consumed_);
      stream_.avail_in = offered;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      consumed_ += offered - stream_.avail_in;
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) {
        throw InvalidArgument("it is damaged: its compressed data cannot be unpacked");
      }
    }
  }

  MappedFile file_;
  bool has_checksum_;
  ZipEntry entry_;
  z_stream stream_{};
  /// In the unpacked bytes, and in the packed ones.
  std::uint64_t position_ = 0;
  std::uint64_t consumed_ = 0;
  uLong checksum_ = 0;
};

ArrayRows::ArrayRows(MappedFile file, std::optional<ZipEntry> entry)
    : bytes_(std::make_unique<Bytes>(std::move(file), std::move(entry))) {
  constexpr std::uint64_t kLongestHeader = 1 << 16;
  layout_ = read_npy_layout(bytes_->read(0, std::min(bytes_->size(), kLongestHeader)));
  if (layout_.data_bytes() > bytes_->size() - layout_.data_offset) {
    throw InvalidArgument("it is cut short: {}{} takes {} bytes, but {} are stored", type(), shape(),
                          layout_.data_bytes(), bytes_->size() - layout_.data_offset);
  }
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
