#include "base/files/model_pair.h"

#include <unistd.h>

#include <filesystem>

#include "base/errors.h"
#include "base/files/links.h"

namespace brink {
namespace {

std::string without_extension(const std::string& path) {
  const size_t dot = path.find_last_of("./");
  return dot != std::string::npos && path[dot] == '.' ? path.substr(0, dot) : path;
}

std::string extension_of(const std::string& path) { return path.substr(without_extension(path).size()); }

}  // namespace

void require_pair(const std::string& weights, const std::string& model) {
  const std::string real_weights = link_target(weights);
  const std::string real_model = link_target(model);
  // A device, or a file that the caller has open, has no name to find weights by.
  if (std::error_code error; real_model.starts_with("/proc/") || std::filesystem::is_other(real_model, error)) return;
  // IR finds its weights by its own name. ONNX holds their name, which is its own and a further extension.
  const bool holds_name = without_extension(weights) == model;
  const std::string sought =
      holds_name ? real_model.substr(0, real_model.rfind('/') + 1) + weights.substr(weights.rfind('/') + 1)
                 : without_extension(real_model) + extension_of(weights);
  if (link_target(sought) != real_weights) {
    throw InvalidArgument(
        "{} is a link to {}, which would look for its weights in {}, but they would be written to {}\n"
        "  hint: write to {} itself, or remove the link",
        model, real_model, sought, real_weights, real_model);
  }
  const std::string owner = without_extension(real_weights) + (holds_name ? "" : extension_of(model));
  if (extension_of(real_weights) == extension_of(weights) && link_target(owner) != real_model &&
      access(owner.c_str(), F_OK) == 0) {
    throw InvalidArgument(
        "{} is a link to the weights of {}, which would lose them\n"
        "  hint: write to {} itself, or remove the link",
        weights, owner, owner);
  }
}

}  // namespace brink
