#pragma once

#include <set>

#include "devices/dsp/settings.h"

namespace brink::dsp {

/// The user's deny and allow lists.
class Lists {
 public:
  explicit Lists(const Settings& settings) : settings_(&settings) {}

  /// Finds the source nodes that the lists name. Throws InvalidArgument for a layer that the model lacks, and returns
  /// a line for each operator that it lacks.
  std::vector<std::string> resolve(const Graph& graph);
  /// The list that keeps the node off the device, as a reason.
  std::optional<std::string> objection(const Node& node) const;

 private:
  const Settings* settings_;
  std::set<std::string> denied_;
  std::set<std::string> allowed_;
};

}  // namespace brink::dsp
