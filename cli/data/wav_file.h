#pragma once

#include <memory>
#include <span>

#include "data/disk_file.h"

// WAV files, through libsndfile. Samples are interleaved, and full scale is 1.
namespace brink::cli {

class SoundHandle;

class WavReader {
 public:
  /// These throw InvalidArgument if the file is damaged or cut short. The bytes must outlast the reader.
  explicit WavReader(std::string_view bytes);
  explicit WavReader(const DiskFile& file);

  std::int64_t sample_rate() const;
  std::int64_t channels() const;
  std::int64_t frames() const;
  /// Whether the samples go on past the header's length, as after a recorder was killed.
  bool has_stale_length() const { return has_stale_length_; }
  /// Fills `samples` with the frames from `first` on.
  void read(std::int64_t first, std::span<double> samples);

 private:
  void open();

  std::shared_ptr<SoundHandle> handle_;
  std::int64_t next_frame_ = 0;
  bool has_stale_length_ = false;
};

class WavWriter {
 public:
  struct Format {
    std::int64_t sample_rate;
    std::int64_t channels;
    std::int64_t frames;
    /// 32-bit floats, and not 16-bit PCM.
    bool has_floats;
  };

  WavWriter(const DiskFile& file, const Format& format);

  /// Whole frames: of i16, or of f32 for a file of floats.
  void write(std::span<const std::int16_t> samples);
  void write(std::span<const float> samples);
  void finish();

 private:
  std::shared_ptr<SoundHandle> handle_;
};

}  // namespace brink::cli
