#pragma once

#include <mutex>
#include <set>

#include "delegation/artifacts.h"

namespace brink::delegation {

/// What the pieces of one model share: the options, the artifacts, and what the user has been told. Any number of
/// threads may use it at once.
class Session {
 public:
  /// Reads the artifacts, or makes their folder, if the options ask for that.
  explicit Session(const OptionTexts& given);

  const Options& options() const { return *options_; }
  ArtifactsMode mode() const { return mode_; }

  /// Every piece has much the same to say, so each line is passed on once.
  void tell(const std::string& line);
  /// The lines since the last call.
  std::vector<std::string> take_notices();
  /// For the end of the session: a line if it was to write artifacts, and has not had enough runs for that.
  std::optional<std::string> unfinished() const;

  /// What is known of the piece with that hash, which may be nothing. Throws if artifacts are read, and lack it.
  KeptCalibration calibration_of(const std::string& hash, const std::string& path) const;
  void count_frames(const std::string& hash, size_t seen);
  /// Writes the artifacts, if they are asked for.
  void keep(const std::string& hash, const KeptCalibration& kept);

 private:
  ArtifactsMode mode_;
  std::string folder_;
  std::optional<Options> options_;
  mutable std::mutex mutex_;
  Artifacts artifacts_;
  /// By hash, the frames that each piece has seen while it calibrates.
  std::map<std::string, size_t> frames_seen_;
  std::set<std::string> told_;
  std::vector<std::string> untold_;
};

}  // namespace brink::delegation
