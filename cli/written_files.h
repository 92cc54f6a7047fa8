#pragma once

#include "command.h"

// The files that a command writes.
namespace brink::cli {

/// From now on, nothing in this process replaces a file that it reads. Throws if the flags already ask for that, or for
/// two outputs in one file.
void protect_files(const Command& command, const Arguments& arguments);
/// For a model that is to be written to `path`, with the file for its weights.
void claim_model_files(const std::string& path);
/// Throws if a page, trace, graph or dump cannot be written, so that no long run ends in that.
void require_writable(const Arguments& arguments);

/// The file that --exec_graph_path means: exec_graph.xml in a folder, which is one that exists or ends in a slash.
std::string execution_graph_path(const std::string& value);

}  // namespace brink::cli
