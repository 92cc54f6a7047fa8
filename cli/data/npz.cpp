#include "data/npz.h"

#include <unistd.h>
#include <zip.h>

#include <cstdio>
#include <deque>
#include <exception>
#include <map>
#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "data/npy.h"

namespace brink::cli {
namespace {

constexpr std::string_view kArraySuffix = ".npy";

[[noreturn]] void throw_bad_archive(std::string_view cause) {
  throw InvalidArgument("it is cut short or damaged: {}", cause);
}

/// Takes over `source`. The caller discards or closes the archive.
zip* open_archive(zip_source_t* source, int flags) {
  if (source == nullptr) throw std::bad_alloc();
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> owner(&error, zip_error_fini);
  zip* archive = zip_open_from_source(source, flags, &error);
  if (archive == nullptr) {
    zip_source_free(source);
    throw_bad_archive(zip_error_strerror(&error));
  }
  return archive;
}

/// Where libzip writes. It goes back to complete each entry's header, which a pipe does not allow. So an archive is
/// made twice: first to learn those corrections, and then into the file, with them in place.
struct ArchiveSink {
  OutputFile* file = nullptr;
  std::map<std::uint64_t, char> corrections;
  std::uint64_t position = 0;
  std::uint64_t size = 0;
  std::exception_ptr failure;

  void write(std::string bytes) {
    const std::uint64_t start = std::exchange(position, position + bytes.size());
    if (start < size) {
      for (size_t i = 0; i < bytes.size(); ++i) corrections[start + i] = bytes[i];
      return;
    }
    size = position;
    for (auto at = corrections.lower_bound(start); at != corrections.end() && at->first < size; ++at) {
      bytes[at->first - start] = at->second;
    }
    if (file != nullptr) file->write(bytes);
  }

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    ArchiveSink& sink = *static_cast<ArchiveSink*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_BEGIN_WRITE:
        sink.position = sink.size = 0;
        return 0;
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<zip_int64_t>(sink.position);
      case ZIP_SOURCE_SEEK_WRITE:
        sink.position = zip_source_seek_compute_offset(sink.position, sink.size, data, length, nullptr);
        return 0;
      case ZIP_SOURCE_WRITE:
        try {
          if (!sink.failure) sink.write({static_cast<const char*>(data), length});
        } catch (...) {
          sink.failure = std::current_exception();
        }
        return static_cast<zip_int64_t>(length);
      default:
        return 0;
    }
  }
};

/// What libzip reads: an array as an .npy file, a part at a time.
struct ArraySource {
  const LongOutput& array;
  std::exception_ptr& failure;
  const std::string header = npy_header(array.type, array.shape);
  std::string waiting = header;
  size_t taken = 0;
  int64_t next_element = 0;

  size_t read(char* to, size_t wanted) {
    if (taken == waiting.size() && next_element < product(array.shape)) {
      const Tensor part = array.part_from(next_element);
      next_element += part.size();
      waiting.assign(reinterpret_cast<const char*>(part.data()), part.size_bytes());
      taken = 0;
    }
    const size_t count = waiting.copy(to, wanted, taken);
    taken += count;
    return count;
  }

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    ArraySource& source = *static_cast<ArraySource*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT: {
        zip_stat_t& status = *static_cast<zip_stat_t*>(data);
        zip_stat_init(&status);
        status.valid = ZIP_STAT_SIZE;
        status.size = source.header.size() + product(source.array.shape) * size_of(source.array.type);
        return sizeof status;
      }
      case ZIP_SOURCE_READ:
        try {
          return static_cast<zip_int64_t>(source.read(static_cast<char*>(data), length));
        } catch (...) {
          source.failure = std::current_exception();
          return -1;
        }
      case ZIP_SOURCE_CLOSE:
        std::string().swap(source.waiting);
        return 0;
      default:
        return 0;
    }
  }
};

void write_archive(ArchiveSink& sink, std::span<const std::pair<std::string, LongOutput>> arrays) {
  constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;
  std::deque<ArraySource> sources;
  zip_source_t* target = zip_source_function_create(ArchiveSink::serve, &sink, nullptr);
  std::unique_ptr<zip, void (*)(zip*)> archive(open_archive(target, ZIP_CREATE | ZIP_TRUNCATE), zip_discard);
  for (const auto& [key, array] : arrays) {
    sources.push_back({array, sink.failure});
    zip_source_t* source = zip_source_function(archive.get(), ArraySource::serve, &sources.back());
    const std::string name = key + std::string(kArraySuffix);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_OVERWRITE);
    if (index < 0) {
      zip_source_free(source);
      throw Unsupported("'{}' cannot be put in an .npz: {}", key, zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(archive.get(), index, 0, kFirstOfJanuary1980, 0);
  }
  zip* closing = archive.release();
  if (zip_close(closing) != 0) archive.reset(closing);
  if (sink.failure) std::rethrow_exception(sink.failure);
  if (archive) throw IoError("the .npz cannot be written: {}", zip_strerror(archive.get()));
}

std::vector<NpzEntry> entries_of(const std::shared_ptr<zip>& archive, std::uint64_t archive_bytes) {
  constexpr std::uint64_t kBestDeflateRatio = 1032;
  std::vector<NpzEntry> entries;
  std::uint64_t unclaimed = archive_bytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &entry) != 0)
      throw_bad_archive(zip_strerror(archive.get()));
    std::string_view key = entry.name;
    if (key.ends_with(kArraySuffix)) key.remove_suffix(kArraySuffix.size());
    if (entry.encryption_method != ZIP_EM_NONE ||
        (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)) {
      throw InvalidArgument("array '{}' is encrypted or oddly compressed: expected stored or deflated data", key);
    }
    // These bound what a small file can unpack to.
    if (entry.comp_size > unclaimed) throw_bad_archive("its arrays take more bytes than it has");
    if (entry.size / kBestDeflateRatio > entry.comp_size) {
      throw_bad_archive(format("{} bytes cannot unpack to {}", entry.comp_size, entry.size));
    }
    unclaimed -= entry.comp_size;
    entries.push_back({std::string(key), entry.size, archive, entry.index});
  }
  return entries;
}

}  // namespace

std::vector<NpzEntry> npz_entries(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  zip* archive = open_archive(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), ZIP_RDONLY);
  return entries_of({archive, [file](zip* opened) { zip_discard(opened); }}, bytes.size());
}

std::vector<NpzEntry> npz_entries(const DiskFile& file) {
  std::FILE* stream = fdopen(dup(file.descriptor()), "rb");
  if (stream == nullptr) throw IoError("it cannot be read: too many files are open");
  return entries_of({open_archive(zip_source_filep_create(stream, 0, -1, nullptr), ZIP_RDONLY), zip_discard},
                    file.size());
}

LongInput open_array(const NpzEntry& entry) {
  if (entry.size <= kPartBytes) return LongInput::of(read_array(entry));
  std::string head(kLongestNpyHeader, '\0');
  NpzEntryReader(entry).read(head);
  const NpyLayout layout = read_npy_layout(head);
  layout.check_stored(entry.size);
  const auto frames = [=, unpacked = LongInput()](size_t axis, int64_t first, int64_t count) mutable {
    if (!unpacked) {
      DiskFile file = DiskFile::scratch();
      NpzEntryReader reader(entry);
      for (std::string part; file.size() < entry.size; file.append(part)) {
        part.resize(std::min<std::uint64_t>(kPartBytes, entry.size - file.size()));
        reader.read(part);
      }
      unpacked = open_elements(file, layout);
    }
    return unpacked.frames(axis, first, count);
  };
  return {layout.type, layout.shape, [entry] { return read_array(entry); }, frames};
}

Tensor read_array(const NpzEntry& entry) {
  if (entry.size > limits::kTensorBytes) throw InvalidArgument("it is too large, with {} bytes", entry.size);
  Tensor bytes(ElementType::u8, {static_cast<int64_t>(entry.size)});
  const std::span text(reinterpret_cast<char*>(bytes.data()), bytes.size_bytes());
  NpzEntryReader(entry).read(text);
  return read_npy({text.data(), text.size()});
}

NpzEntryReader::NpzEntryReader(const NpzEntry& entry)
    : archive_(entry.archive), file_(zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose), left_(entry.size) {
  if (!file_) throw_bad_archive(zip_strerror(archive_.get()));
}

void NpzEntryReader::read(std::span<char> target) {
  const auto expect = [&](zip_int64_t count, char* into, size_t asked) {
    const zip_int64_t got = zip_fread(file_.get(), into, asked);
    if (got != count) throw_bad_archive(got < 0 ? zip_file_strerror(file_.get()) : "its size is not as stated");
  };
  // One call of libzip inflates less than 4 GiB.
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  for (size_t at = 0; at < target.size(); at += kMostAtOnce) {
    const size_t count = std::min(kMostAtOnce, target.size() - at);
    expect(static_cast<zip_int64_t>(count), target.data() + at, count);
  }
  left_ -= target.size();
  if (char beyond = 0; left_ == 0) expect(0, &beyond, 1);
}

void write_npz(OutputFile& file, std::span<const std::pair<std::string, LongOutput>> arrays) {
  if (arrays.empty()) throw InvalidArgument("there are no arrays to write");
  ArchiveSink sink;
  write_archive(sink, arrays);
  sink.file = &file;
  write_archive(sink, arrays);
}

}  // namespace brink::cli
