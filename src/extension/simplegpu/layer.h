#pragma once

#include <optional>

#include "extension/simplegpu/formula.h"
#include "extension/simplegpu/launch.h"

// The SimpleGPU XML file, in which OpenVINO describes custom layers for its GPU device.
namespace brink::simplegpu {

/// Where something is written.
struct Place {
  std::string file;
  size_t line = 1;
};
/// "layers.xml:12".
std::string to_string(const Place& place);

struct SourceFile {
  std::string path;
  std::string text;
};

struct Define {
  Place place;
  /// It may hold the value too, as in "TILE 8".
  std::string name;
  /// The attribute that gives the value.
  std::string param;
  std::string fallback;
  /// "int" for the type "int[]". Empty for a single value.
  std::string array_of;
};

/// A <Tensor> or a <Data>.
struct Buffer {
  Place place;
  Argument::Kind kind = Argument::Kind::input;
  size_t port = 0;
  /// The letters B, F, Y and X, outermost first.
  std::string layout = "BFYX";
  /// The name of a Data's blob.
  std::string blob = {};
};

struct WorkSizes {
  Place place;
  std::vector<Formula> formulas = {};
};

struct Layer {
  Place place;
  /// The operator that it is for.
  std::string type;
  std::string entry = {};
  std::vector<SourceFile> sources = {};
  std::vector<Define> defines = {};
  /// In the order of the kernel's arguments.
  std::vector<Buffer> buffers = {};
  std::string compiler_options = {};
  WorkSizes global = {};
  WorkSizes local = {};
  /// Whose sizes B, F, Y and X stand for, unless they are the first output's.
  std::optional<size_t> sizing_input = {};
};

struct LayerFile {
  std::vector<Layer> layers;
  /// What was passed over, as OpenVINO passes it over, a line each.
  std::vector<std::string> warnings;
};

/// Reads the sources too. Errors name the file and the line.
LayerFile read_layers(const std::string& path);

}  // namespace brink::simplegpu
