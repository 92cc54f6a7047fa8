#pragma once

#include <map>

#include "brink/compiled_model.h"

// brink inside another runtime, or behind its API: what the drop-in's TIDL providers, the execution provider and the
// LiteRT delegate share.
namespace brink::delegation {

using OptionTexts = std::map<std::string, std::string>;

/// A node of the other runtime's graph.
struct HostNode {
  std::string name;
  std::string op;
  std::vector<std::string> outputs = {};
  /// TFLite's number for the operator.
  std::optional<int> code = {};
};

enum class ArtifactsMode : std::uint8_t { none, write, read };

/// Under each key's one spelling. For DSP_SIM, the keys of TIDL that mean nothing to it are moved to `idle`.
OptionTexts canonical_options(const OptionTexts& given, std::vector<std::string>& idle);
/// Does the same to the switches of accuracy_level 9, if the level that is given, or else `stored`, is another.
void drop_idle_switches(OptionTexts& options, const OptionTexts& stored, std::vector<std::string>& idle);
ArtifactsMode artifacts_mode(const OptionTexts& options);
/// Those that decide what artifacts hold, each with its default if it is not given.
OptionTexts compiled_options(const OptionTexts& options);
/// Adds the `stored` ones. Throws if one of them is given with another value.
void adopt_options(OptionTexts& options, const OptionTexts& stored);

/// A session's options, read and checked.
class Options {
 public:
  /// From canonical ones. Loads the plugin, if they name one.
  explicit Options(const OptionTexts& texts);

  /// Throws if a list names a layer that is not among the nodes of the model `path`.
  void require_names_in(std::span<const HostNode> nodes, const std::string& path) const;
  /// Why the user's lists keep the node in the other runtime.
  std::optional<std::string> objection(const HostNode& node) const;
  /// For nodes that have no objection. A device refuses names that its model lacks, so it is given only their own.
  CompileOptions for_piece(std::span<const HostNode> nodes) const;
  /// Where no other runtime takes the denied nodes, the device applies the lists itself.
  CompileOptions for_whole_model() const;

  std::string device = "CPU";
  std::optional<int> threads;
  std::optional<size_t> most_pieces;
  /// How many runs a device that has to quantise may learn from.
  size_t calibration_frames = 0;
  /// What the user should know of them, a line each.
  std::vector<std::string> notices;

 private:
  void set(const std::string& key, const std::string& value);
  bool lists(const char* key, const HostNode& node) const;

  OptionTexts settings_;
  /// By option, its items.
  std::map<std::string, std::vector<std::string>> lists_;
};

}  // namespace brink::delegation
