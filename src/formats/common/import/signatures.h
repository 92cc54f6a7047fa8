#pragma once

#include <span>
#include <string>

// SavedModels and TFLite files name the ways to call them, and each way has its own names for the inputs and outputs.
namespace brink::formats {

/// The position of `wanted`. Throws InvalidArgument, with the names, if it is not there.
size_t find_signature(std::span<const std::string> names, const std::string& wanted);

/// What an output of a signature is called. Unlike a signature, a model has one set of names for inputs and outputs.
std::string output_name(std::string key, std::span<const std::string> taken);

}  // namespace brink::formats
