#pragma once

#include <string>

namespace brink {

/// Before a model and its weights are written: refuses links that would have one file of a pair replaced without the
/// other.
void require_pair(const std::string& weights, const std::string& model);

}  // namespace brink
