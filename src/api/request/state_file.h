#pragma once

#include <string>
#include <vector>

#include "execute/state_store.h"

// The file that holds a request's state. docs/state.md has its layout.
namespace brink {

struct NamedTensor {
  std::string name;
  Tensor value;
};

/// An earlier file stays whole if this fails.
void write_state_file(const std::string& path, std::span<const NamedTensor> states);
/// Throws InvalidArgument if the file is foreign or damaged, and Unsupported if it has a later version.
std::vector<NamedTensor> read_state_file(const std::string& path);

/// Gives the states of a file the integer counters that brink's own transforms did not yet make when it was saved.
std::vector<NamedTensor> migrated(std::vector<NamedTensor> saved, std::span<const StateSpec> states);

}  // namespace brink
