#pragma once

#include <span>

#include "base/json/json.h"
#include "brink/model.h"
#include "data/long_tensors.h"

// How commands describe models and results.
namespace brink::cli {

/// `inputs`, `outputs` and `state`, as lists of {name, type, shape}. An open size is a string, an unknown rank null.
/// `untyped_inputs` are listed too: inputs of the source that the model lacks, because brink lacks their type.
Json::Members signature_json(const Model& model, const std::vector<std::string>& untyped_inputs = {});
void print_signature(const Model& model, const std::vector<std::string>& untyped_inputs = {});
/// For each output that stands for strings or maps, a line that says how to read its numbers.
std::vector<std::string> label_notes(const Model& model);

/// Each tensor's type, shape and range, and its values or best scores where those say something.
Json summary_json(const std::vector<TensorInfo>& names, std::span<const LongOutput> tensors);
void print_summary(const std::vector<TensorInfo>& names, std::span<const LongOutput> tensors);

}  // namespace brink::cli
