#include "brink/new_op.h"

#include <unistd.h>

#include <climits>

#include "base/errors.h"
#include "base/json/json.h"
#include "commands/commands.h"
#include "console.h"
#include "model_flags.h"

namespace brink::cli {
namespace {

std::string own_path() {
  std::string path(PATH_MAX, '\0');
  const ssize_t length = readlink("/proc/self/exe", path.data(), path.size());
  return length > 0 ? path.substr(0, static_cast<size_t>(length)) : "brink";
}

ExitStatus new_op(const Arguments& arguments) {
  const Model model = load_model(arguments);
  const auto op = arguments.text("--op");
  if (!op)
    throw InvalidArgument("no operator is given\n  hint: brink new-op MODEL OP; `brink inspect MODEL` lists them");
  const std::vector<std::string> files =
      write_operator_project(model, *op, {.folder = arguments.text("-o").value_or(""), .tool = own_path()});
  const std::string folder = files.front().substr(0, files.front().rfind('/'));
  if (arguments.has("--json")) {
    write_result(Json::object({{"folder", folder}, {"files", files}}).text());
    return kDone;
  }
  for (const std::string& file : files) print("{}", file);
  print("\nWrite the operator at each TODO. `make -C {} test` builds and tests it.", folder);
  return kDone;
}

}  // namespace

Command new_op_command() {
  return {.name = "new-op",
          .summary = "Start an extension for an operator: C++ and OpenCL skeletons, and a test",
          .examples = {"brink new-op model.onnx WarpAffine", "brink new-op model.tflite MyOp -o extensions/my_op"},
          .groups = {{"Options",
                      {{"--op", "OP", "The operator's type, or the name of one of its nodes"},
                       {"-o --output_dir", "FOLDER", "A new or empty folder; by default one named after the operator"},
                       kJsonFlag}},
                     model_flags()},
          .run = new_op,
          .operand = "--op"};
}

}  // namespace brink::cli
