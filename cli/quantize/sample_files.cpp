#include "quantize/sample_files.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "console.h"
#include "data/inputs.h"
#include "data/picture.h"
#include "data/sound.h"
#include "quantize/array_rows.h"

namespace brink::cli {
namespace {

namespace fs = std::filesystem;

/// The samples of one input.
struct Column {
  /// Nothing for a single value that goes with every sample.
  std::optional<size_t> count;
  std::function<Tensor(size_t)> read;
  /// The file that a sample is from.
  std::function<std::string(size_t)> name;
};

template <class Action>
auto with_name(const std::string& name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(name + ":")) throw;
    throw with_context(error, name);
  }
}

/// The input's array: the one of its name, or the only one if it can be for no other input.
std::optional<NpzEntry> entry_for(const std::vector<NpzEntry>& entries, const TensorInfo& input, bool is_only_input) {
  for (const NpzEntry& entry : entries) {
    if (entry.key == input.name || entry.key == input.name + ":0") return entry;
  }
  return is_only_input && entries.size() == 1 ? std::optional(entries[0]) : std::nullopt;
}

Column array_column(const DiskFile& file, const std::optional<NpzEntry>& entry, const TensorInfo& input) {
  const std::string where = entry ? format("{}: array '{}'", file.path(), entry->key) : file.path();
  const auto rows = with_name(where, [&] { return std::make_shared<ArrayRows>(file, entry); });
  Column column{.name = [path = file.path()](size_t) { return path; }};
  Ints shape = rows->shape();
  if (!shape.empty()) {
    // The samples axis may stand in for the batch axis, and then a fixed batch takes as many rows as it has.
    const bool is_batch = input.shape ? input.shape->size() == shape.size() : shape.size() == 4;
    const int64_t batch = is_batch && input.shape ? std::max<int64_t>(1, input.shape->front().size.value_or(1)) : 1;
    const bool makes_batches = is_batch && shape[0] >= batch;
    column.count = makes_batches ? shape[0] / batch : shape[0];
    if (makes_batches && shape[0] % batch != 0) {
      warn("{}: the last {} rows do not fill a batch of {}, and are left out", where, shape[0] % batch, batch);
    }
    shape[0] = batch;
    if (!makes_batches) shape.erase(shape.begin());
  }
  column.read = [rows, shape, where, is_repeated = !column.count](size_t index) {
    return with_name(where, [&] { return rows->read(is_repeated ? 0 : index * product(shape), shape); });
  };
  return column;
}

bool is_sample_file(const fs::path& path) {
  const std::vector<std::string> known{".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".pbm",
                                       ".pnm", ".tga",  ".wav", ".npy", ".npz", ".bin", ".raw"};
  return std::find(known.begin(), known.end(), lower_case(path.extension().string())) != known.end();
}

bool in_order_of_name(const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; }

/// Every file in and below a folder, but for hidden ones. Links are followed, and each folder is read once.
void gather_files(const fs::path& folder, std::set<fs::path>& seen, std::vector<std::string>& files) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (!error && !seen.insert(real).second) return;
  std::vector<std::string> entries;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path().string());
  }
  if (error) throw IoError("{}: cannot be read: {}", folder.string(), error.message());
  std::sort(entries.begin(), entries.end(), in_order_of_name);
  for (const std::string& entry : entries) {
    if (!fs::is_directory(entry, error)) {
      files.push_back(entry);
    } else if ((real / "").string().starts_with((fs::canonical(entry, error) / "").string())) {
      note("{} is a link to a folder that holds it, and is left out", entry);
    } else {
      gather_files(entry, seen, files);
    }
  }
}

/// By name, with numbers in order of their value, so that step2 comes before step10.
std::vector<std::string> files_in(const std::string& folder) {
  std::set<fs::path> seen;
  std::vector<std::string> all;
  gather_files(folder, seen, all);
  std::sort(all.begin(), all.end(), in_order_of_name);
  std::vector<std::string> files;
  std::vector<std::string> others;
  for (const std::string& file : all) (is_sample_file(file) ? files : others).push_back(file);
  if (files.empty()) {
    throw InvalidArgument("{}: the folder is empty of samples: expected pictures, .wav, .npy, .npz or .bin files{}",
                          folder, others.empty() ? "" : format(", but it has only {}", quoted_list(others, 3)));
  }
  if (!others.empty()) note("these are no samples, and are left out: {}", quoted_list(others, 3));
  for (const std::string& file : files) note_read(file);  // Now, and not in the middle of the work.
  return files;
}

/// Files with one sample each, except that a sound gives one for each time that it fills the input.
class FileColumn {
 public:
  FileColumn(const std::vector<std::string>& files, TensorInfo input, const Habits& habits, bool is_only_input)
      : files_(files), input_(std::move(input)), habits_(habits), is_only_input_(is_only_input) {
    for (size_t file = 0; file < files_.size(); ++file) {
      ends_.push_back((ends_.empty() ? 0 : ends_.back()) + with_name(files_[file], [&] { return windows_of(file); }));
    }
  }

  size_t count() const { return ends_.back(); }
  std::string name(size_t index) const {
    const auto [file, window] = locate(index);
    return is_cut(file) ? format("{}, part {}", files_[file], window) : files_[file];
  }
  Tensor read(size_t index) {
    const auto place = locate(index);
    return with_name(files_[place.first],
                     [&] { return is_cut(place.first) ? window_of(place.first, place.second) : whole(place.first); });
  }

 private:
  size_t start_of(size_t file) const { return file == 0 ? 0 : ends_[file - 1]; }
  bool is_cut(size_t file) const { return long_sounds_.contains(file); }
  std::pair<size_t, size_t> locate(size_t index) const {
    const size_t file = std::upper_bound(ends_.begin(), ends_.end(), index) - ends_.begin();
    return {file, index - start_of(file)};
  }

  void check_rate(const Fitted& result, size_t file) {
    if (!result.sample_rate) return;
    if (!first_rate_) first_rate_.emplace(*result.sample_rate, file);
    if (first_rate_->first == *result.sample_rate) return;
    throw InvalidArgument(
        "it has {} Hz, but {} has {} Hz\n  hint: resample the sounds to the rate that the model was trained at",
        *result.sample_rate, files_[first_rate_->second], first_rate_->first);
  }

  Tensor fitted(const Fitted& result, size_t file) {
    check_rate(result, file);
    if (!std::exchange(has_told_, true)) note("{} is {}", files_[file], result.account);
    return result.tensor;
  }

  Tensor whole(size_t index) {
    const MappedFile file = MappedFile::open(files_[index]);
    const std::string_view bytes = file.bytes();
    const std::string extension = lower_case(fs::path(file.path()).extension().string());
    if (bytes.empty()) throw InvalidArgument("it is empty");
    if (extension == ".bin" || extension == ".raw") return read_raw(bytes, input_);
    if (bytes.starts_with(kNpyMagic)) return read_npy(bytes);
    if (is_wav(bytes)) return fitted(read_wav(bytes, input_, habits_), index);
    if (is_picture(bytes)) return fitted(read_picture(bytes, input_, habits_), index);
    if (!bytes.starts_with(kZipMagic)) throw InvalidArgument("it is damaged: it is no picture, sound or array");
    const auto entry = entry_for(npz_entries(file), input_, is_only_input_);
    if (!entry) throw InvalidArgument("it has no array for input '{}'", input_.name);
    return read_array(*entry);
  }

  /// Also leaves the whole sound in `sound_`, if it is one and the input has a fixed length.
  size_t windows_of(size_t index) {
    if (!lower_case(files_[index]).ends_with(".wav") || !input_.shape || input_.shape->empty()) return 1;
    window_.clear();
    for (const Dimension& size : *input_.shape) window_.push_back(size.size.value_or(window_.empty() ? 1 : 0));
    time_axis_ = std::max_element(window_.begin(), window_.end()) - window_.begin();
    if (product(window_) <= 1) return 1;
    TensorInfo endless{input_.name, input_.type, std::vector<Dimension>()};
    for (const int64_t size : window_) endless.shape->push_back({size});
    (*endless.shape)[time_axis_] = {};
    const Fitted sound = read_wav(MappedFile::open(files_[index]).bytes(), endless, habits_);
    check_rate(sound, index);
    sound_ = sound.tensor;
    sound_file_ = index;
    if (sound_.shape()[time_axis_] > window_[time_axis_]) long_sounds_.insert(index);
    return std::max<int64_t>(1, sound_.shape()[time_axis_] / window_[time_axis_]);
  }

  Tensor window_of(size_t file, size_t window) {
    if (sound_file_ != file) windows_of(file);
    Tensor result(sound_.type(), window_);
    const auto lines = static_cast<size_t>(product(std::span(window_).first(time_axis_)));
    const size_t length = result.size_bytes() / lines;
    for (size_t line = 0; line < lines; ++line) {
      std::memcpy(result.data() + line * length, sound_.data() + line * (sound_.size_bytes() / lines) + window * length,
                  length);
    }
    return result;
  }

  std::vector<std::string> files_;
  TensorInfo input_;
  Habits habits_;
  bool is_only_input_;
  /// For each file, the index after its last sample.
  std::vector<size_t> ends_;
  /// The files that are longer than the input.
  std::set<size_t> long_sounds_;
  bool has_told_ = false;
  /// Of the first sound, and the file that it is in.
  std::optional<std::pair<int64_t, size_t>> first_rate_;
  Ints window_;
  size_t time_axis_ = 0;
  Tensor sound_;
  size_t sound_file_ = 0;
};

class SampleTable {
 public:
  SampleTable(const Model& model, const Habits& habits)
      : inputs_(model.inputs()), habits_(habits), columns_(inputs_.size()) {}

  /// Sources that name their input go first, and the others have the inputs that are left.
  void add_all(std::span<const std::string> sources) {
    std::vector<std::string> nameless;
    for (const std::string& source : sources) {
      const auto named = std::find_if(inputs_.begin(), inputs_.end(),
                                      [&](const TensorInfo& input) { return source.starts_with(input.name + "="); });
      std::error_code absent;
      if (named == inputs_.end() || fs::exists(source, absent)) {
        nameless.push_back(source);
      } else {
        add(source.substr(named->name.size() + 1), {static_cast<size_t>(named - inputs_.begin())});
      }
    }
    for (const std::string& path : nameless) add(path, missing());
    if (const std::vector<size_t> left = missing(); !left.empty()) {
      throw InvalidArgument(
          "{}: there are no samples for input '{}', {}{}\n  hint: give an .npz with a key for each input, or NAME=DATA",
          join(sources, ", "), inputs_[left[0]].name, inputs_[left[0]],
          keys_.empty() ? "" : format("; the arrays are {}", quoted_list(keys_)));
    }
  }

  Samples samples() const {
    // A column of single values has no count, and does not name a sample.
    const auto lead =
        std::find_if(columns_.begin(), columns_.end(), [](const Column& c) { return c.count.has_value(); });
    const size_t first = lead == columns_.end() ? 0 : lead - columns_.begin();
    const size_t count = lead == columns_.end() ? 1 : *lead->count;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].count == 0) {
        throw InvalidArgument("{}: it is empty: input '{}' has no samples", columns_[i].name(0), inputs_[i].name);
      }
      if (columns_[i].count.value_or(count) == count) continue;
      throw InvalidArgument("{}: input '{}' has {} samples, but input '{}' has {}", columns_[i].name(0),
                            inputs_[i].name, *columns_[i].count, inputs_[first].name, count);
    }
    return {count, [columns = columns_, first](size_t index) {
              Sample sample{{}, columns[first].name(index)};
              for (const Column& column : columns) sample.inputs.push_back(column.read(index));
              return sample;
            }};
  }

 private:
  std::vector<size_t> missing() const {
    std::vector<size_t> indices;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!columns_[i].read) indices.push_back(i);
    }
    return indices;
  }

  void add(const std::string& path, const std::vector<size_t>& wanted) {
    if (wanted.empty() || columns_[wanted[0]].read) {
      throw InvalidArgument("{}: the model has no input that is still without samples", path);
    }
    std::error_code absent;
    if (fs::is_directory(path, absent)) return add_files(path, files_in(path), wanted);
    const DiskFile file = DiskFile::open(path);
    const std::string magic = file.head(kNpyMagic.size());
    if (magic.starts_with(kZipMagic)) {
      const std::vector<NpzEntry> entries = with_name(path, [&] { return npz_entries(file); });
      if (entries.empty()) throw InvalidArgument("{}: it is empty: it has no arrays, and so no samples", path);
      for (const NpzEntry& entry : entries) keys_.push_back(entry.key);
      for (const size_t i : wanted) {
        const auto entry = entry_for(entries, inputs_[i], wanted.size() == 1);
        if (entry) columns_[i] = array_column(file, entry, inputs_[i]);
      }
    } else if (magic == kNpyMagic && wanted.size() == 1) {
      columns_[wanted[0]] = array_column(file, std::nullopt, inputs_[wanted[0]]);
    } else {
      add_files(path, {path}, wanted);
    }
  }

  void add_files(const std::string& path, const std::vector<std::string>& files, const std::vector<size_t>& wanted) {
    const auto is_archive = [](const std::string& file) { return lower_case(file).ends_with(".npz"); };
    if (wanted.size() > 1 && !std::all_of(files.begin(), files.end(), is_archive)) {
      throw InvalidArgument("{}: it is not clear which input it is for\n  hint: name it, as in {}={}", path,
                            inputs_[wanted[0]].name, path);
    }
    for (const size_t i : wanted) {
      const auto column = std::make_shared<FileColumn>(files, inputs_[i], habits_, wanted.size() == 1);
      columns_[i] = {column->count(), [column](size_t index) { return column->read(index); },
                     [column](size_t index) { return column->name(index); }};
    }
  }

  const std::vector<TensorInfo>& inputs_;
  Habits habits_;
  std::vector<Column> columns_;
  /// Of the archives that were given.
  std::vector<std::string> keys_;
};

}  // namespace

Samples samples_from(const Arguments& arguments, std::string_view flag, const Model& model) {
  if (!arguments.has(flag)) return {};
  SampleTable table(model, habits_of(model, arguments));
  table.add_all(arguments.all(flag));
  return table.samples();
}

}  // namespace brink::cli
