#include "delegation/session.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "api/in_file.h"

namespace brink::delegation {

Session::Session(const OptionTexts& given) {
  std::vector<std::string> idle;
  OptionTexts texts = canonical_options(given, idle);
  mode_ = artifacts_mode(texts);
  // A script may change its working folder while the session lives.
  if (mode_ != ArtifactsMode::none) folder_ = std::filesystem::absolute(texts.at("artifacts_folder")).string();
  if (mode_ == ArtifactsMode::read) artifacts_ = Artifacts::read(folder_);
  drop_idle_switches(texts, artifacts_.options, idle);
  if (mode_ == ArtifactsMode::read) {
    in_file(Artifacts::path_in(folder_), [&] { adopt_options(texts, artifacts_.options); });
  } else if (mode_ == ArtifactsMode::write) {
    artifacts_.options = compiled_options(texts);
    texts.insert(artifacts_.options.begin(), artifacts_.options.end());
  }
  options_.emplace(texts);

  if (std::error_code error; mode_ == ArtifactsMode::write && !std::filesystem::create_directories(folder_, error)) {
    if (error) throw IoError("{}: the folder for the artifacts cannot be made: {}", folder_, error.message());
  }
  for (const std::string& line : options_->notices) tell(line);
  if (!idle.empty()) tell(format("these options of TIDL's have no effect here: {}", join(idle, ", ")));
}

void Session::tell(const std::string& line) {
  const std::lock_guard lock(mutex_);
  if (told_.insert(line).second) untold_.push_back(line);
}

std::vector<std::string> Session::take_notices() {
  const std::lock_guard lock(mutex_);
  return std::exchange(untold_, {});
}

std::optional<std::string> Session::unfinished() const {
  const std::lock_guard lock(mutex_);
  if (mode_ != ArtifactsMode::write || frames_seen_.empty()) return std::nullopt;
  const auto fewest = std::ranges::min_element(frames_seen_, {}, [](const auto& piece) { return piece.second; });
  return format("{} was not {}: only {} of the {} calibration_frames were run", Artifacts::path_in(folder_),
                artifacts_.pieces.empty() ? "written" : "completed", fewest->second, options_->calibration_frames);
}

KeptCalibration Session::calibration_of(const std::string& hash, const std::string& path) const {
  const std::lock_guard lock(mutex_);
  if (artifacts_.pieces.contains(hash)) return artifacts_.pieces.at(hash);
  if (mode_ != ArtifactsMode::read) return {};
  throw InvalidArgument(
      "{}: they were compiled for another model than {}, or through another runtime, or before it changed\n"
      "  hint: compile this model, and run all of its calibration_frames",
      Artifacts::path_in(folder_), path);
}

void Session::count_frames(const std::string& hash, size_t seen) {
  const std::lock_guard lock(mutex_);
  frames_seen_[hash] = seen;
}

void Session::keep(const std::string& hash, const KeptCalibration& kept) {
  const std::lock_guard lock(mutex_);
  const bool is_new = artifacts_.pieces.emplace(hash, kept).second;
  frames_seen_.erase(hash);
  if (!is_new || mode_ != ArtifactsMode::write) return;
  try {
    artifacts_.write(folder_);
  } catch (const Error&) {
    artifacts_.pieces.erase(hash);
    throw;
  }
}

}  // namespace brink::delegation
