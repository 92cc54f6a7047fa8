#pragma once

#include "brink/model.h"
#include "command.h"

// The flags that mean the same on every command that compiles.
namespace brink::cli {

/// Its libraries are loaded before the command runs.
inline constexpr Flag kPluginFlag{"--plugin --plugin_path --pp", "PATH", "A device plugin, or a folder of them", true};

/// The device, its threads and settings, and where nodes go.
FlagGroup device_flags();

std::string device_name(const Arguments& arguments);
/// Without the calibration data, which is read for a model's inputs.
CompileOptions compile_options(const Arguments& arguments);
CompileOptions compile_options(const Arguments& arguments, const Model& model);

/// Compiles for the device and options of device_flags(), and prints what the devices have to say.
CompiledModel compile(Model model, const Arguments& arguments);
/// Prints each on stderr, unless it was printed before.
void print_notices(std::span<const std::string> notices);

}  // namespace brink::cli
