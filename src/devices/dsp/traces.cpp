#include "devices/dsp/traces.h"

#include <algorithm>
#include <filesystem>

#include "base/files/output_file.h"
#include "ops/quantized/quantization.h"

namespace brink::dsp {
namespace {

void write_whole(const std::string& path, const auto& contents) {
  OutputFile file(path);
  file.write(contents);
  file.commit();
}

/// As batch, channels, height and width: missing axes are 1, and those before the last three all count as the batch.
Ints as_image(Ints shape) {
  shape.insert(shape.begin(), 4 - std::min<size_t>(shape.size(), 3), 1);
  const auto plane = shape.end() - 3;
  return {product({shape.begin(), plane}), plane[0], plane[1], plane[2]};
}

}  // namespace

Traces::Traces(const std::optional<std::string>& artifacts_folder, bool with_floats) : with_floats_(with_floats) {
  std::error_code error;
  folder_ = artifacts_folder ? *artifacts_folder : std::filesystem::temp_directory_path(error).string();
  const std::string index_folder = artifacts_folder ? folder_ + "/tempDir" : folder_;
  if (!error) std::filesystem::create_directories(index_folder, error);
  if (error) throw IoError("{}: the folder for traces cannot be made: {}", index_folder, error.message());
  index_path_ = index_folder + "/dsp_sim.layer_info.txt";
}

std::vector<std::optional<size_t>> Traces::add(std::span<const Probe> probes) {
  const std::lock_guard lock(mutex_);
  std::vector<std::optional<size_t>> numbers;
  for (const Probe& probe : probes) {
    std::optional<size_t>& number = numbers.emplace_back();
    if (!probe.step || !probe.quantization || probe.names.empty()) continue;
    number = std::find(names_.begin(), names_.end(), probe.names[0].name) - names_.begin();
    if (number == names_.size()) names_.push_back(probe.names[0].name);
    // A change of layout shows a tensor a second time.
    if (std::count(numbers.begin(), numbers.end(), number) > 1) number.reset();
  }
  std::string index;
  for (size_t number = 0; number < names_.size(); ++number) {
    std::string name = names_[number];
    std::replace_if(name.begin(), name.end(), [](char c) { return c == '\n' || c == '\r'; }, ' ');
    index += format("{} {} {}\n", number, number, name);
  }
  write_whole(index_path_, std::string_view(index));
  return numbers;
}

void Traces::write(size_t number, const Probe& probe, const Tensor& value) {
  const std::lock_guard lock(mutex_);
  const Ints sizes = as_image(value.shape());
  const std::string stem =
      format("{}/tidl_trace{:04}_{:05}_{:05}_{:05}x{:05}", folder_, number, sizes[0], sizes[1], sizes[3], sizes[2]);
  write_whole(stem + ".y", value);
  if (with_floats_) write_whole(stem + "_float.bin", ops::dequantized(value, *probe.quantization));
}

}  // namespace brink::dsp
