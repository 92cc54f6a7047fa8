#include "commands/commands.h"
#include "data/inputs.h"
#include "data/outputs.h"
#include "data/sample_rate.h"
#include "device_flags.h"
#include "model_flags.h"
#include "report.h"

namespace brink::cli {
namespace {

ExitStatus run(const Arguments& arguments) {
  Model model = load_model(arguments);
  const auto target = arguments.text("-o");
  if (target) check_output_path(*target, model.outputs());
  const auto given_rate = rate_flag(arguments);
  const Habits habits = habits_of(model, arguments);
  print_notices(label_notes(model));
  const CompiledModel compiled = compile(std::move(model), arguments);
  const OpenFeed feed = open_inputs(arguments.all("-i"), compiled.inputs(), habits);
  require_every_input(feed, compiled.inputs());

  Request request = compiled.create_request();
  for (size_t i = 0; i < feed.inputs.size(); ++i) request.set_input(i, feed.inputs[i].whole());
  request.infer();

  const std::vector<LongOutput> outputs = LongOutput::of(request.outputs());
  if (target) {
    const bool needs_rate = names_a_sound(*target) && !given_rate;
    write_outputs(*target, compiled.outputs(), outputs,
                  needs_rate ? rate_of_like_sound(*target, outputs[0], feed.sounds) : given_rate);
  }
  if (arguments.has("--json")) {
    write_result(Json::object({{"outputs", summary_json(compiled.outputs(), outputs)}}).text());
  } else if (!target) {
    print_summary(compiled.outputs(), outputs);
  }
  return kDone;
}

}  // namespace

Command run_command() {
  return {
      .name = "run",
      .summary = "Run one inference",
      .examples = {"brink run model.onnx -i photo.jpg", "brink run model.tflite -i inputs.npz -o outputs.npz",
                   "brink run model.onnx -i photo.jpg --mean_values [124,116,104] --scale_values [58,57,57]",
                   "brink run denoiser.onnx -i audio=noisy.wav -o clean.wav"},
      .groups = {{"Options", {kInputFileFlag, kOutputFileFlag, kRateFlag, kJsonFlag}}, device_flags(), model_flags()},
      .run = run};
}

}  // namespace brink::cli
