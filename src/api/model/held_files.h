#pragma once

#include "base/files/steady_reading.h"
#include "brink/model.h"

namespace brink {

/// Model::read(), where each of `files` stands for the file at its path.
Model read_with_held_files(const std::string& path, const SteadyReading::Files& files, const ReadOptions& options);

}  // namespace brink
