#include "bench/feeds.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "base/integers.h"
#include "console.h"
#include "flag_syntax.h"
#include "noise.h"

namespace brink::cli {
namespace {

namespace fs = std::filesystem;

// Every set is held in memory, and a few are enough to keep the input out of the cache.
constexpr size_t kMostFilesOfFolder = 16;

const TensorInfo* port_named(const std::vector<TensorInfo>& ports, std::string_view name) {
  const auto found = std::find_if(ports.begin(), ports.end(), [&](const TensorInfo& port) {
    return port.name == name || port.name + ":0" == name;
  });
  return found == ports.end() ? nullptr : &*found;
}

ElementType port_type(std::string_view flag, std::string_view text) {
  std::string name = lower_case(trim(text));
  if (name.starts_with("fp")) name.erase(1, 1);
  if (const auto type = parse_element_type(name)) return *type;
  throw InvalidArgument("{}: expected a type such as u8, f16 or f32, not '{}'", flag, text);
}

void require_output_type(std::string_view flag, const TensorInfo& output, ElementType type) {
  if (output.type == type) return;
  throw Unsupported("{}: output '{}' is {}, and brink does not convert outputs to {}\n  hint: leave the flag out", flag,
                    output.name, output.type, type);
}

/// The files of one input, or of archives that name their inputs.
struct Source {
  /// "NAME=", or empty.
  std::string prefix;
  std::vector<std::string> paths = {};
};

bool is_a_path(const std::string& text) {
  std::error_code ignored;
  return fs::exists(text, ignored);
}

std::vector<std::string> files_at(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.is_regular_file(error) && !entry.path().filename().native().starts_with('.'))
      files.push_back(entry.path());
  }
  if (files.empty()) throw InvalidArgument("-i {}: the folder has no files that can be read", path);
  std::sort(files.begin(), files.end());
  if (files.size() > kMostFilesOfFolder) {
    note("{}: the first {} of its {} files are used", path, kMostFilesOfFolder, files.size());
    files.resize(kMostFilesOfFolder);
  }
  return files;
}

/// Takes an input's name and '=' or ':' off the front. Names may hold either.
std::string take_prefix(std::string& text, const std::vector<TensorInfo>& inputs) {
  if (is_a_path(text)) return "";
  for (size_t at = text.size(); at-- > 0;) {
    const TensorInfo* input = text[at] == '=' || text[at] == ':' ? port_named(inputs, text.substr(0, at)) : nullptr;
    if (input == nullptr) continue;
    text.erase(0, at + 1);
    return input->name + '=';
  }
  return "";
}

/// Besides brink's own forms, reads benchmark_app's folders and its lists: "a:one.bin,two.bin,b:three.bin".
std::vector<Source> sources_of(const Arguments& arguments, const std::vector<TensorInfo>& inputs) {
  std::vector<Source> sources;
  for (std::string text : arguments.all("-i")) {
    sources.push_back({take_prefix(text, inputs)});
    for (std::string item : is_a_path(text) ? std::vector{text} : split(text, ',')) {
      if (std::string prefix = take_prefix(item, inputs); !prefix.empty()) sources.push_back({std::move(prefix)});
      for (std::string& file : files_at(item)) sources.back().paths.push_back(std::move(file));
    }
  }
  std::erase_if(sources, [](const Source& source) { return source.paths.empty(); });
  return sources;
}

/// For each input, the shapes that it takes in turn. Reads "[1,8][1,9]" and "a[1,8][1,9],b[2]".
std::vector<std::vector<Ints>> data_shapes(std::string_view text, const std::vector<TensorInfo>& inputs) {
  std::vector<std::vector<Ints>> shapes(inputs.size());
  const std::vector<std::string> entries = split_outside_brackets(text);
  for (size_t position = 0; position < entries.size(); ++position) {
    const std::string& entry = entries[position];
    const size_t bracket = std::min(entry.find('['), entry.size());
    const std::string_view name = trim(std::string_view(entry).substr(0, bracket));
    if (bracket == entry.size())
      throw InvalidArgument("expected shapes such as [1,8][1,9] or a[1,8],b[2], not '{}'", entry);
    if (name.empty() && entries.size() != inputs.size()) {
      throw InvalidArgument("the model has {} inputs\n  hint: put an input's name in front of its shapes",
                            inputs.size());
    }
    const TensorInfo* input = name.empty() ? &inputs[position] : port_named(inputs, name);
    if (input == nullptr) throw InvalidArgument("the model has no input '{}'", name);
    for (size_t start = bracket; start < entry.size();) {
      const size_t end = entry.find('[', start + 1);
      shapes[input - inputs.data()].push_back(parse_shapes(entry.substr(start, end - start)).front().second);
      start = end;
    }
  }
  return shapes;
}

TensorInfo with_data_shape(TensorInfo input, const Ints& shape) {
  const auto fits = [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; };
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
    throw InvalidArgument("--data_shape: every size of '{}' must be a number", input.name);
  }
  if (input.shape && !std::equal(input.shape->begin(), input.shape->end(), shape.begin(), shape.end(), fits)) {
    throw InvalidArgument("--data_shape: input '{}' is {}, and cannot take {}\n  hint: open its sizes with -shape",
                          input.name, input, shape);
  }
  input.shape.emplace();
  for (const int64_t size : shape) input.shape->push_back({size});
  return input;
}

}  // namespace

FlagGroup feed_flags() {
  return {
      "Inputs",
      {{kInputFileFlag.names, kInputFileFlag.value, "A file as for run, or a folder of them; noise by default", true},
       {"--data_shape", "SHAPES", "Sizes for open inputs to take in turn: \"[1,8][1,16]\", or \"a[1,8][1,16],b[1]\""},
       {"--ip", "TYPE", "The type that every input is given in, such as u8"},
       {"--op", "TYPE", "The type that every output must have"},
       {"--iop", "LIST", "The same by name: \"image:u8,scores:f32\""}}};
}

Model with_port_types(Model model, const Arguments& arguments) {
  std::map<std::string, ElementType> types;
  if (const auto text = arguments.text("--ip")) {
    for (const TensorInfo& input : model.inputs()) types[input.name] = port_type("--ip", *text);
  }
  if (const auto text = arguments.text("--op")) {
    for (const TensorInfo& output : model.outputs()) require_output_type("--op", output, port_type("--op", *text));
  }
  for (const std::string& list : arguments.all("--iop")) {
    for (const std::string& entry : split_outside_brackets(list)) {
      const size_t colon = entry.rfind(':');
      if (colon == std::string::npos) throw InvalidArgument("--iop: expected NAME:TYPE, not '{}'", entry);
      const std::string_view name = trim(std::string_view(entry).substr(0, colon));
      const ElementType type = port_type("--iop", entry.substr(colon + 1));
      if (const TensorInfo* output = port_named(model.outputs(), name)) {
        require_output_type("--iop", *output, type);
      } else {
        types[model.inputs()[model.input_index(name)].name] = type;
      }
    }
  }
  Preprocessing conversions;
  for (const auto& [name, type] : types) {
    if (type != port_named(model.inputs(), name)->type) conversions.inputs.push_back({name, type});
  }
  return conversions.inputs.empty() ? model : model.with_preprocessing(conversions);
}

std::vector<std::vector<Tensor>> input_sets(const Arguments& arguments, const std::vector<TensorInfo>& inputs,
                                            const Habits& habits) {
  std::vector<std::vector<Ints>> shapes(inputs.size());
  try {
    if (const auto text = arguments.text("--data_shape")) shapes = data_shapes(*text, inputs);
  } catch (const Error& error) {
    throw with_context(error, "--data_shape");
  }
  const std::vector<Source> sources = sources_of(arguments, inputs);
  size_t count = 1;
  for (const std::vector<Ints>& list : shapes) count = std::max(count, list.size());
  for (const Source& source : sources) count = std::max(count, source.paths.size());

  std::vector<std::vector<Tensor>> sets;
  for (size_t set = 0; set < count; ++set) {
    std::vector<TensorInfo> sized = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!shapes[i].empty()) sized[i] = with_data_shape(inputs[i], shapes[i][set % shapes[i].size()]);
    }
    std::vector<std::string> files;
    for (const Source& source : sources) files.push_back(source.prefix + source.paths[set % source.paths.size()]);
    fill_with_noise(sets.emplace_back(open_inputs(files, sized, habits).whole()), sized);
  }
  return sets;
}

}  // namespace brink::cli
