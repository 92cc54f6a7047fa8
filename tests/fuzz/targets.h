#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

// A target gives any bytes to one of brink's readers, and uses what comes out. It returns if they are accepted or
// refused, and throws if brink blames itself or breaks a promise.
namespace brink::fuzz {

struct Target {
  /// Its inputs are in the folder of this name.
  std::string_view name;
  void (*read)(std::string_view bytes);
};

std::span<const Target> targets();
/// Whether the bytes were accepted. Memory is scarce, so that a huge model is refused quickly.
bool try_target(const Target& target, std::string_view bytes);

/// Calls `action`, and returns false if brink refused it.
bool is_accepted(const std::function<void()>& action);
/// A path in a folder that lasts as long as the process.
std::string scratch_path(std::string_view name);
std::string scratch_file(std::string_view name, std::string_view bytes);

void read_model(std::string_view bytes);
/// The XML, a zero byte, and the weights.
void read_ir(std::string_view bytes);
/// A protocol buffer whose field 1 is saved_model.pb, 2 the index's block of entries, and 3 the shard. The target adds
/// the rest of the index, so that a change to the block gets past its checksum.
void read_saved_model(std::string_view bytes);
void read_arrays(std::string_view bytes);
void read_media(std::string_view bytes);
/// A state file without its checksum.
void read_state(std::string_view bytes);
void read_gpu_layers(std::string_view bytes);

}  // namespace brink::fuzz
