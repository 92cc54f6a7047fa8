#pragma once

#include "api/compiled_model_impl.h"
#include "brink/model.h"

namespace brink {

/// What the layers above the runtime may see of a compiled model.
struct CompiledModelAccess {
  /// Model::compile(), with a choice that was made from `options`.
  static CompiledModel compile(Model model, const DeviceChoice& choice, const CompileOptions& options);
  static const std::string& path(const CompiledModel& model) { return model.impl_->path; }
  static bool has_counters(const CompiledModel& model) { return model.impl_->source_flow.has_value(); }
  static const std::vector<Target>& targets(const CompiledModel& model) {
    return model.impl_->devices.placement.targets;
  }
};

}  // namespace brink
