#include "data/wav_file.h"

#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/integers.h"
#include "data/live_input.h"

namespace brink::cli {
namespace {

/// Recorders that write to a pipe cannot know the length, and claim about 2 GB or more.
constexpr std::int64_t kUnknownLength = 0x7FFF0000;
/// Leaves room for the header in RIFF's 32 bits.
constexpr std::int64_t kMostRiffSampleBytes = 0xFFFF0000;
constexpr std::int64_t kRf64LengthOffset = 28;
constexpr std::int64_t kChunkHeaderBytes = 8;
/// Some writers fill a file up to a whole block with zeros.
constexpr std::int64_t kMostPaddingBytes = 4096;

}  // namespace

/// An open sound, and the bytes under it, which libsndfile reaches through callbacks.
class SoundHandle {
 public:
  explicit SoundHandle(std::string_view bytes) : memory_(bytes), size_(std::ssize(bytes)) {}
  explicit SoundHandle(const DiskFile& file) : file_(file), size_(static_cast<sf_count_t>(file.size())) {}
  SoundHandle(const SoundHandle&) = delete;
  SoundHandle& operator=(const SoundHandle&) = delete;
  ~SoundHandle() { close(); }

  SNDFILE* sound() const { return sound_; }
  const SF_INFO& info() const { return info_; }
  sf_count_t size() const { return size_; }
  /// Opening ends with a seek to the samples.
  sf_count_t last_seek() const { return last_seek_; }

  void open(int mode, const SF_INFO& info = {}) {
    static SF_VIRTUAL_IO callbacks{
        [](void* self) { return of(self).size_; },
        [](sf_count_t offset, int from, void* self) { return of(self).seek(offset, from); },
        [](void* to, sf_count_t count, void* self) { return of(self).read(static_cast<char*>(to), count); },
        [](const void* from, sf_count_t count, void* self) {
          return of(self).write(static_cast<const char*>(from), count);
        },
        [](void* self) { return of(self).position_; }};
    close();
    info_ = info;
    position_ = 0;
    sound_ = sf_open_virtual(&callbacks, mode, &info_, this);
    check(sound_ != nullptr);
  }

  void close() {
    if (sound_ != nullptr) sf_close(std::exchange(sound_, nullptr));
  }

  void check(bool has_succeeded) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!has_succeeded)
      throw InvalidArgument("it is damaged, or no sound that libsndfile takes: {}", sf_strerror(sound_));
  }

  /// Has these bytes read at that offset, in place of the file's.
  void overlay(sf_count_t offset, std::string bytes) {
    overlay_offset_ = offset;
    overlay_ = std::move(bytes);
  }

  sf_count_t read_at(sf_count_t offset, char* to, sf_count_t count) const {
    count = std::clamp<sf_count_t>(size_ - offset, 0, count);
    if (file_) file_->read(offset, {to, static_cast<size_t>(count)});
    if (!file_ && count > 0) std::memcpy(to, &memory_[offset], count);
    for (sf_count_t i = 0; i < std::ssize(overlay_); ++i) {
      if (const sf_count_t at = overlay_offset_ + i - offset; at >= 0 && at < count) to[at] = overlay_[i];
    }
    return count;
  }

 private:
  static SoundHandle& of(void* self) { return *static_cast<SoundHandle*>(self); }

  /// An exception cannot pass through C, so it waits for check().
  template <class Transfer>
  sf_count_t advance(const Transfer& transfer) {
    try {
      const sf_count_t count = transfer();
      position_ += count;
      return count;
    } catch (...) {
      failure_ = std::current_exception();
      return 0;
    }
  }

  sf_count_t seek(sf_count_t offset, int from) {
    const sf_count_t target = offset + (from == SEEK_CUR ? position_ : from == SEEK_END ? size_ : 0);
    return target < 0 ? -1 : last_seek_ = position_ = target;
  }
  sf_count_t read(char* to, sf_count_t count) {
    return advance([&] { return read_at(position_, to, count); });
  }
  sf_count_t write(const char* from, sf_count_t count) {
    return advance([&] {
      file_->write(position_, {from, static_cast<size_t>(count)});
      size_ = std::max(size_, position_ + count);
      return count;
    });
  }

  std::string_view memory_;
  std::optional<DiskFile> file_;
  sf_count_t size_;
  sf_count_t position_ = 0;
  sf_count_t last_seek_ = 0;
  sf_count_t overlay_offset_ = 0;
  std::string overlay_;
  std::exception_ptr failure_;
  SF_INFO info_{};
  SNDFILE* sound_ = nullptr;
};

namespace {

/// The first chunk of that name, if there is one.
const SF_CHUNK_ITERATOR* find_chunk(SNDFILE* sound, std::string_view name) {
  SF_CHUNK_INFO chunk{};
  chunk.id_size = static_cast<unsigned>(name.copy(chunk.id, sizeof chunk.id));
  return sf_get_chunk_iterator(sound, &chunk);
}

/// 0 if there is no such chunk.
std::int64_t claimed_length(SNDFILE* sound, std::string_view name) {
  SF_CHUNK_INFO chunk{};
  const SF_CHUNK_ITERATOR* found = find_chunk(sound, name);
  return found != nullptr && sf_get_chunk_size(found, &chunk) == SF_ERR_NO_ERROR ? chunk.datalen : 0;
}

/// RF64 keeps the length of its samples in a chunk of its own, after that of the whole file.
std::optional<std::int64_t> rf64_length(SNDFILE* sound) {
  std::array<std::int64_t, 2> lengths{};
  SF_CHUNK_INFO chunk{.datalen = sizeof lengths, .data = lengths.data()};
  const SF_CHUNK_ITERATOR* found = find_chunk(sound, "ds64");
  if (found == nullptr || sf_get_chunk_data(found, &chunk) != SF_ERR_NO_ERROR) return std::nullopt;
  return lengths[1];
}

std::string bytes_at(const SoundHandle& handle, std::int64_t offset, std::int64_t most) {
  std::string bytes(most, '\0');
  bytes.resize(handle.read_at(offset, bytes.data(), most));
  return bytes;
}

/// Whether a chunk or a tag starts there. libsndfile does not list them all.
bool has_chunk_at(const SoundHandle& handle, std::int64_t offset) {
  std::string header = bytes_at(handle, offset, kChunkHeaderBytes);
  if (std::ssize(header) < kChunkHeaderBytes) return false;
  for (const std::string_view known : {"LIST", "id3 ", "ID3", "TAG", "APETAGEX"}) {
    if (header.starts_with(known)) return true;
  }
  if (bytes_at(handle, 0, 4) == "RIFX") std::reverse(header.begin() + 4, header.end());
  std::uint32_t length = 0;
  std::memcpy(&length, &header[4], sizeof length);
  return std::all_of(header.begin(), header.begin() + 4, [](char letter) { return letter >= ' ' && letter <= '~'; }) &&
         offset + kChunkHeaderBytes + length <= handle.size();
}

/// Whether more samples follow the `claimed` bytes from `start` on.
bool samples_go_on(const SoundHandle& handle, std::int64_t start, std::int64_t claimed) {
  // Not every writer pads an odd length.
  const std::int64_t end = start + round_up(claimed, 2);
  if (end >= handle.size() || has_chunk_at(handle, end) || has_chunk_at(handle, start + claimed)) return false;
  const std::string rest = bytes_at(handle, end, kMostPaddingBytes);
  return claimed == 0 || std::ssize(rest) == kMostPaddingBytes || rest.find_first_not_of('\0') != std::string::npos;
}

}  // namespace

WavReader::WavReader(std::string_view bytes) : handle_(std::make_shared<SoundHandle>(bytes)) { open(); }
WavReader::WavReader(const DiskFile& file) : handle_(std::make_shared<SoundHandle>(file)) { open(); }

// libsndfile gives what is left of a file that is cut short, and no more than the length of one that goes on.
void WavReader::open() {
  handle_->open(SFM_READ);
  const std::int64_t start = handle_->last_seek();
  const std::int64_t present = handle_->size() - start;
  const std::optional<std::int64_t> long_claim = rf64_length(handle_->sound());
  const std::int64_t claimed = long_claim.value_or(claimed_length(handle_->sound(), "data"));
  const bool is_open = !long_claim && claimed >= kUnknownLength;
  if (claimed > present && !is_open && !was_interrupted()) {
    throw InvalidArgument("it is cut short: expected {} bytes of samples, but it has {}", claimed, present);
  }
  if (claimed >= 0 && claimed < present && samples_go_on(*handle_, start, claimed)) {
    if (long_claim) {
      handle_->overlay(kRf64LengthOffset, {reinterpret_cast<const char*>(&present), sizeof present});
    } else if (is_open || present > kMostRiffSampleBytes) {
      throw InvalidArgument("it has {} bytes of samples, but says {}\n  hint: save so long a sound as RF64", present,
                            claimed);
    } else {
      handle_->overlay(start - 4, std::string(4, '\xFF'));
    }
    handle_->open(SFM_READ);
    has_stale_length_ = claimed > 0;
  }
  if (frames() == 0) throw InvalidArgument("it holds no samples");
}

std::int64_t WavReader::sample_rate() const { return handle_->info().samplerate; }
std::int64_t WavReader::channels() const { return handle_->info().channels; }
std::int64_t WavReader::frames() const { return handle_->info().frames; }

void WavReader::read(std::int64_t first, std::span<double> samples) {
  // Not every encoding can seek.
  if (first == 0 && next_frame_ != 0) handle_->open(SFM_READ);
  if (first != 0 && first != next_frame_) handle_->check(sf_seek(handle_->sound(), first, SEEK_SET) == first);
  const std::int64_t count = std::ssize(samples) / channels();
  handle_->check(sf_readf_double(handle_->sound(), samples.data(), count) == count);
  next_frame_ = first + count;
}

WavWriter::WavWriter(const DiskFile& file, const Format& format) : handle_(std::make_shared<SoundHandle>(file)) {
  const bool fits_riff = format.frames * format.channels * (format.has_floats ? 4 : 2) <= kMostRiffSampleBytes;
  handle_->open(SFM_WRITE, {.samplerate = static_cast<int>(format.sample_rate),
                            .channels = static_cast<int>(format.channels),
                            .format = static_cast<int>(fits_riff ? SF_FORMAT_WAV : SF_FORMAT_RF64) |
                                      static_cast<int>(format.has_floats ? SF_FORMAT_FLOAT : SF_FORMAT_PCM_16)});
  // It holds the time of day, and equal results should give equal files.
  sf_command(handle_->sound(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
}

void WavWriter::write(std::span<const std::int16_t> samples) {
  handle_->check(sf_write_short(handle_->sound(), samples.data(), std::ssize(samples)) == std::ssize(samples));
}

void WavWriter::write(std::span<const float> samples) {
  handle_->check(sf_write_float(handle_->sound(), samples.data(), std::ssize(samples)) == std::ssize(samples));
}

void WavWriter::finish() {
  handle_->close();
  handle_->check(true);
}

}  // namespace brink::cli
