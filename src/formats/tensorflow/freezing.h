#pragma once

#include <string>

namespace brink::formats::tensorflow {

/// The forms in which a model keeps its variables apart from its graph.
enum class Unfrozen { saved_model, checkpoint };

/// Throws Unsupported with `problem` and the Python that freezes the model at `path`.
[[noreturn]] void explain_freezing(std::string_view problem, Unfrozen form, const std::string& path);

}  // namespace brink::formats::tensorflow
