#include "data/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "console.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/picture.h"
#include "data/sound.h"

namespace brink::cli {
namespace {

enum class Kind : std::uint8_t { npz, npy, sound, picture, raw };

Kind kind_of(const DiskFile& file) {
  const std::string path = lower_case(file.path());
  const std::string bytes = file.head(kLongestNpyHeader);
  if (path.ends_with(".bin") || path.ends_with(".raw")) return Kind::raw;
  if (bytes.starts_with(kZipMagic)) return Kind::npz;
  if (bytes.starts_with(kNpyMagic)) return Kind::npy;
  if (is_wav(bytes)) return Kind::sound;
  if (is_picture(bytes)) return Kind::picture;
  throw InvalidArgument(
      "{}: {}: expected .npz, .npy, a JPEG, PNG, BMP, GIF, PNM or TGA picture, .wav, or raw data named .bin",
      file.path(), bytes.empty() ? "it is empty" : "it is damaged or of another kind");
}

/// Offers a cast only if it keeps the values, or rounds them as floats are.
std::string way_to_convert(const Tensor& tensor, const TensorInfo& input) {
  const Tensor cast = converted(tensor, input.type);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double given = real_at(tensor, i);
    const double kept = real_at(cast, i);
    if (is_float(input.type) ? std::isinf(kept) == std::isinf(given) : kept == given) continue;
    return format("scale and round the array as the model expects: {} cannot hold its {:g}", input.type, given);
  }
  return format("convert the array, or have brink do it with --input \"{}{{{}}}\"", input.name, tensor.type());
}

void check_fit(const LongInput& tensor, const TensorInfo& input) {
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  const bool shape_fits = !input.shape || std::equal(input.shape->begin(), input.shape->end(), tensor.shape.begin(),
                                                     tensor.shape.end(), fits);
  if (shape_fits && tensor.type == input.type) return;
  const std::string hint =
      shape_fits ? way_to_convert(tensor.whole(), input) : "reshape the array, or the model with --input_shape";
  throw InvalidArgument("it holds {}, where {} is expected for input '{}'\n  hint: {}",
                        type_text(tensor.type, tensor.shape), input, input.name, hint);
}

std::string list_of(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> parts;
  for (const TensorInfo& input : inputs) parts.push_back(format("'{}' as {}", input.name, input));
  return parts.empty() ? "none" : join(parts, ", ");
}

std::vector<TensorInfo> missing_inputs(const OpenFeed& feed, const std::vector<TensorInfo>& inputs) {
  std::vector<TensorInfo> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!feed.inputs[i]) missing.push_back(inputs[i]);
  }
  return missing;
}

NpyLayout raw_layout(std::uint64_t file_bytes, const TensorInfo& input) {
  const auto bytes = static_cast<int64_t>(file_bytes);
  Ints shape;
  std::vector<size_t> open;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
    if (!dimension.size) open.push_back(shape.size());
    shape.push_back(dimension.size.value_or(1));
  }
  if (!input.shape || open.size() > 2 || (open.size() == 2 && open[0] != 0)) {
    throw InvalidArgument("raw data has no shape, and input '{}' is {}\n  hint: give --input_shape", input.name, input);
  }
  const int64_t unit = checked_multiply(product(shape), static_cast<int64_t>(size_of(input.type)));
  const int64_t count = open.empty() || unit == 0 ? 1 : std::max<int64_t>(1, bytes / unit);
  if (count * unit != bytes) {
    throw InvalidArgument("it has {} bytes, where {}{} are expected for input '{}', {}", bytes,
                          open.empty() ? "" : "multiples of ", unit, input.name, input);
  }
  if (!open.empty()) shape[open.back()] = count;
  return {input.type, shape};
}

/// Damage may show only when that part of a file is read.
template <class... Args>
std::function<Tensor(Args...)> naming(const std::string& where, const std::function<Tensor(Args...)>& read) {
  return [=](Args... args) {
    try {
      return read(args...);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::io) throw;
      throw with_context(error, where);
    }
  };
}

class Feeder {
 public:
  Feeder(const std::vector<TensorInfo>& inputs, const Habits& habits)
      : inputs_(inputs), habits_(habits), feed_{std::vector<LongInput>(inputs.size())} {}

  OpenFeed read(std::span<const std::string> sources) {
    std::vector<DiskFile> nameless;
    for (const std::string& source : sources) {
      const auto [index, path] = split_source(source);
      const DiskFile file = DiskFile::open(path);
      if (index || kind_of(file) == Kind::npz) {
        read_file(file, index);
      } else {
        nameless.push_back(file);
      }
    }
    for (const DiskFile& file : nameless) {
      const std::vector<TensorInfo> missing = missing_inputs(feed_, inputs_);
      if (missing.size() != 1) {
        throw InvalidArgument(
            "{}: it is not clear which input it is for; those without data are: {}\n  hint: -i NAME={}", file.path(),
            list_of(missing), file.path());
      }
      read_file(file, find(missing[0].name));
    }
    if (!strays_.empty()) warn("the model has no input for {}", quoted_list(strays_));
    return std::move(feed_);
  }

 private:
  std::optional<size_t> find(std::string_view name) const {
    for (const std::string_view suffix : {"", ":0"}) {
      for (size_t i = 0; i < inputs_.size(); ++i) {
        if (inputs_[i].name + std::string(suffix) == name) return i;
      }
    }
    return std::nullopt;
  }

  /// Both names and paths may hold '='.
  std::pair<std::optional<size_t>, std::string> split_source(const std::string& source) const {
    const size_t first = source.find('=');
    if (first == std::string::npos || access(source.c_str(), F_OK) == 0) return {std::nullopt, source};
    for (size_t at = first; at != std::string::npos; at = source.find('=', at + 1)) {
      if (const auto index = find(source.substr(0, at))) return {index, source.substr(at + 1)};
    }
    throw InvalidArgument("-i {}: there is no such file, and no input '{}': the model expects {}", source,
                          source.substr(0, first), list_of(inputs_));
  }

  void give(size_t index, LongInput input, const std::string& where) {
    if (feed_.inputs[index]) throw InvalidArgument("input '{}' is given twice", inputs_[index].name);
    check_fit(input, inputs_[index]);
    input.whole = naming(where, input.whole);
    input.frames = naming(where, input.frames);
    feed_.inputs[index] = std::move(input);
  }

  void give_sound(const DiskFile& file, size_t index) {
    const FittedSound sound = open_wav(file, inputs_[index], habits_);
    give(index, sound.samples, file.path());
    note("input '{}' is {}", inputs_[index].name, sound.account);
    feed_.sounds.push_back({index, sound.sample_rate, sound.frames});
  }

  void give_picture(const DiskFile& file, size_t index) {
    const Fitted picture = read_picture(file.head(file.size()), inputs_[index], habits_);
    give(index, LongInput::of(picture.tensor), file.path());
    note("input '{}' is {}", inputs_[index].name, picture.account);
  }

  /// Only an archive can do without `index`.
  void read_file(const DiskFile& file, std::optional<size_t> index) {
    const Kind kind = kind_of(file);
    try {
      switch (kind) {
        case Kind::npz:
          return read_archive(file, index);
        case Kind::npy:
          return give(*index, open_elements(file, read_npy_layout(file.head(kLongestNpyHeader))), file.path());
        case Kind::sound:
          return give_sound(file, *index);
        case Kind::picture:
          return give_picture(file, *index);
        case Kind::raw:
          return give(*index, open_elements(file, raw_layout(file.size(), inputs_[*index])), file.path());
      }
    } catch (const Error& error) {
      throw with_context(error, file.path());
    }
  }

  void read_archive(const DiskFile& file, std::optional<size_t> only) {
    const std::vector<NpzEntry> entries = npz_entries(file);
    for (const NpzEntry& entry : entries) {
      const std::string& key = entry.key;
      const auto index = only && entries.size() == 1 ? only : find(key);
      if (!index && !only) strays_.push_back(key);
      if (!index || (only && index != only)) continue;
      try {
        give(*index, open_array(entry), format("{}: array '{}'", file.path(), key));
      } catch (const Error& error) {
        throw with_context(error, format("array '{}'", key));
      }
    }
    if (only && !feed_.inputs[*only])
      throw InvalidArgument("expected one array, or one named '{}'", inputs_[*only].name);
  }

  const std::vector<TensorInfo>& inputs_;
  Habits habits_;
  OpenFeed feed_;
  /// The arrays of archives that are no input's.
  std::vector<std::string> strays_;
};

}  // namespace

std::vector<Tensor> OpenFeed::whole() const {
  std::vector<Tensor> tensors;
  for (const LongInput& input : inputs) tensors.push_back(input ? input.whole() : Tensor());
  return tensors;
}

Tensor read_raw(std::string_view bytes, const TensorInfo& input) {
  return npy_elements(raw_layout(bytes.size(), input), bytes);
}

Habits habits_of(const Model& model, const Arguments& arguments) {
  Habits habits{.channels_last = model.format() == "TensorFlow" || model.format() == "TFLite"};
  for (const std::string_view flag : {"--source_layout", "--layout", "--target_layout"}) {
    if (!arguments.has(flag)) continue;
    std::string layout = lower_case(*arguments.text(flag));
    layout.resize(std::min(layout.size(), layout.find(')')));
    habits.channels_last = layout.ends_with('c') || layout.ends_with("c]");
  }
  for (const std::string_view flag : {"--mean_values", "--scale_values", "--scale", "--reverse_input_channels"}) {
    habits.preprocessed = habits.preprocessed || arguments.has(flag);
  }
  return habits;
}

OpenFeed open_inputs(std::span<const std::string> sources, const std::vector<TensorInfo>& inputs,
                     const Habits& habits) {
  return Feeder(inputs, habits).read(sources);
}

void require_every_input(const OpenFeed& feed, const std::vector<TensorInfo>& inputs) {
  const std::vector<TensorInfo> missing = missing_inputs(feed, inputs);
  if (missing.empty()) return;
  throw InvalidArgument(
      "an input is missing: expected {}\n  hint: give -i {}=FILE, or an .npz with a key for each input",
      list_of(missing), missing[0].name);
}

}  // namespace brink::cli
