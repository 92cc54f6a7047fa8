#pragma once

#include "brink/model.h"
#include "command.h"

// The flags that mean the same on every command.
namespace brink::cli {

inline constexpr Flag kJsonFlag{"--json", "", "Print one JSON document and nothing else"};

/// The model, and how to cut, reshape and preprocess it and give it state.
FlagGroup model_flags();
std::string model_path(const Arguments& arguments);
/// What -l and -c name.
Extensions load_extensions(const Arguments& arguments);
/// Reads the model and applies model_flags().
Model load_model(const Arguments& arguments);

}  // namespace brink::cli
