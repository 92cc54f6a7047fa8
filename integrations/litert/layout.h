#pragma once

#include "abi.h"
#include "delegation/tflite_file.h"

// Checks that the LiteRT that calls has the structures of abi.h, by holding what they say against the model's file. No
// pointer is followed before its target is known to be there. A mismatch throws Unsupported.
namespace brink::litert {

/// Whether there is code at each place of the context where abi.h has a function.
bool has_known_functions(const abi::Context& context);

/// The model's file, where LiteRT keeps it. Only a constant tensor leads there, so this is empty if there is none.
std::string_view find_model_bytes(const abi::Context& context);

/// The subgraphs of `file` that the context could be for: at least one. `bytes` is LiteRT's copy of the file.
std::vector<size_t> matching_subgraphs(abi::Context& context, const delegation::TfliteFile& file,
                                       std::string_view bytes);

/// The nodes that LiteRT would run, in order. Those past the file's operators are other delegates'.
std::vector<int> execution_plan(abi::Context& context);

/// The nodes of each kernel that LiteRT would make of `nodes`.
std::vector<std::vector<int>> partitions_of(abi::Context& context, std::span<const int64_t> nodes);

}  // namespace brink::litert
