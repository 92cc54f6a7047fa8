#include "formats/tensorflow/freezing.h"

#include <sys/stat.h>

#include "base/errors.h"
#include "formats/tensorflow/reader.h"

namespace brink::formats::tensorflow {
namespace {

constexpr std::string_view kFromCheckpoint = R"(
    import tensorflow.compat.v1 as tf
    checkpoint = {}
    with tf.Session(graph=tf.Graph()) as session:
        tf.train.import_meta_graph(checkpoint + ".meta", clear_devices=True).restore(session, checkpoint)
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["OUTPUT_NODE"])
    tf.io.write_graph(frozen, ".", "frozen.pb", as_text=False))";

std::string python_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

bool exists(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0;
}

/// The Python expression for the prefix that a checkpoint's files share.
std::string checkpoint_prefix(const std::string& path) {
  if (exists(path + "/checkpoint")) return format("tf.train.latest_checkpoint({})", python_string(path));
  if (path.ends_with(".meta") || path.ends_with(".index") || path.find(".data-0") != std::string::npos) {
    return python_string(path.substr(0, path.rfind('.')));
  }
  return python_string(path);
}

}  // namespace

void explain_freezing(std::string_view problem, const std::string& path) {
  throw Unsupported(
      "{}, and brink reads only frozen graphs and SavedModels\n"
      "  hint: freeze it with this Python (put in the names of its output nodes), then use frozen.pb:{}",
      problem, format(kFromCheckpoint, checkpoint_prefix(path)));
}

void refuse_if_unfrozen(const std::string& path) {
  const std::string stem = path.substr(0, path.rfind('.'));
  const bool is_part = path.ends_with(".index") || path.find(".data-0", stem.size()) != std::string::npos;
  if (exists(path + "/checkpoint") || exists(path + ".index") || (is_part && exists(stem + ".index"))) {
    explain_freezing("it is a TensorFlow checkpoint", path);
  }
}

}  // namespace brink::formats::tensorflow
