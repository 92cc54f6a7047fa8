#pragma once

#include <string>
#include <string_view>

#include "brink/compiled_model.h"
#include "brink/model.h"

namespace brink {

/// The program that Model::compile() makes for a device, as text for people: its weights, stages and steps, with their
/// open sizes and their source nodes. Nothing is loaded or run, so the device need not be present. The form of the text
/// may change between releases.
std::string program_text(const Model& model, std::string_view device = "CPU", const CompileOptions& options = {});

}  // namespace brink
