#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <filesystem>

#include "base/errors.h"
#include "base/files/output_file.h"
#include "commands/commands.h"
#include "console.h"
#include "data/inputs.h"
#include "data/live_input.h"
#include "data/outputs.h"
#include "data/sample_rate.h"
#include "data/sound.h"
#include "device_flags.h"
#include "model_flags.h"
#include "noise.h"
#include "report.h"
#include "stream/frames.h"
#include "stream/recording.h"
#include "stream/runner.h"
#include "stream/verification.h"
#include "stream_flags.h"

namespace brink::cli {
namespace {

constexpr double kDefaultTolerance = 1e-4;
/// Noise is this many chunks longer than the latency.
constexpr int64_t kNoiseChunks = 200;

using Shapes = std::map<std::string, std::vector<int64_t>>;

/// The axis of an input that the options may mean. An axis without a name is for every input that has it.
std::optional<size_t> named_axis(const Model& model, size_t input, size_t rank, const StreamOptions& options) {
  for (const auto& [name, axis] : options.axes) {
    const auto axes = static_cast<int64_t>(rank);
    if ((name.empty() || model.input_index(name) == input) && axis < axes && axis >= -axes) return (axis + axes) % axes;
  }
  return std::nullopt;
}

/// Takes what a step gives, and says whether to go on.
using Taker = std::function<bool(std::span<const Tensor>)>;

/// Gives the runner every frame of the inputs, chunk by chunk. Returns the share of them that it got to.
double play(Runner& runner, const std::vector<LongInput>& inputs, const Taker& take) {
  const std::vector<StreamPort>& ports = runner.info().inputs;
  int64_t steps = 0;
  std::vector<Tensor> chunks(ports.size());
  std::map<size_t, ChunkReader> readers;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (const auto axis = ports[i].axis) {
      steps = std::max(steps, ceil_div(inputs[i].shape[*axis], ports[i].frames));
      readers.try_emplace(i, inputs[i], *axis, ports[i].frames);
    } else {
      chunks[i] = inputs[i].whole();
    }
  }
  ProgressBar progress;
  for (int64_t step = 0; step < steps; ++step) {
    for (auto& [input, reader] : readers) chunks[input] = reader.read();
    const double share = static_cast<double>(step + 1) / static_cast<double>(steps);
    if (!take(runner.push(chunks)) || is_backlog_dropped()) return share;
    progress.show(share);
  }
  take(runner.flush());
  return 1;
}

std::vector<LongInput> in_memory(const std::vector<Tensor>& tensors) {
  std::vector<LongInput> inputs;
  for (const Tensor& tensor : tensors) inputs.push_back(LongInput::of(tensor));
  return inputs;
}

class Session {
 public:
  explicit Session(const Arguments& arguments)
      : arguments_(arguments),
        options_(stream_options(arguments)),
        model_(load_model(arguments)),
        rate_(rate_flag(arguments)) {
    for (const std::string& source : arguments.all("-i")) {
      if (source == "-" || source.ends_with("=-")) {
        if (reads_pipe_) throw InvalidArgument("-i {}: only one input can come from the standard input", source);
        if (source != "-") model_.input_index(source.substr(0, source.size() - 2));
        reads_pipe_ = true;
      } else {
        files_.push_back(source);
      }
    }
    reads_pipe_ = reads_pipe_ || (files_.empty() && !verifies());
    target_ = arguments.text("-o");
    writes_pipe_ = target_ == "-" || (!target_ && reads_pipe_ && !arguments.has("--json") && !verifies());
    if (writes_pipe_) target_.reset();
    if (const auto raw = arguments.choice("--raw", {"f32", "s16"}))
      samples_ = raw == "f32" ? Samples::f32 : Samples::s16;
    check_flags();
  }

  ExitStatus run() {
    // Opening a pipe twice would end its reader's input.
    if (std::error_code error; target_ && !std::filesystem::is_fifo(*target_, error)) {
      const OutputFile never_committed(*target_);
    }
    // A file may be a pipe from a recorder.
    if (!reads_pipe_ && !writes_pipe_ && !verifies()) end_input_on_signals();
    feed_ = open_inputs(files_, expected_in_files(), habits_of(model_, arguments_));
    if (options_) fix_open_sizes();
    Runner runner = options_ ? streamer(feed_.inputs) : Runner(compiled(model_));
    if (files_.empty() && !reads_pipe_) make_noise(runner);
    if (!reads_pipe_) require_every_input(feed_, expected_in_files());
    if (!options_ && !reads_pipe_) check_steps();
    if (reads_pipe_) {
      for (const std::string& assumption : runner.info().assumptions) warn("{}", assumption);
    }
    std::optional<FrameWriter> pipe;
    if (writes_pipe_) pipe = output_pipe(runner.info().outputs);
    if (target_) prepare_target(runner);

    const bool records = !writes_pipe_ || verifies();
    Recording recording(runner.info().outputs, !options_, target_.value_or(""));
    bool is_open = true;
    const auto take = [&](std::span<const Tensor> outputs) {
      if (records) recording.add(outputs);
      if (pipe && outputs[0]) is_open = pipe->write(outputs[0]);
      return is_open;
    };
    try {
      reads_pipe_ ? play_pipe(runner, take) : play_files(runner, take);
    } catch (const Error& error) {
      // What came through a pipe cannot be had again.
      if (!reads_pipe_ || !target_ || !recording.has_results()) throw;
      write_target(recording.result());
      note("{} holds what the stream gave until it stopped", *target_);
      throw;
    }
    if (!records || !is_open) return kDone;
    if (is_backlog_dropped()) note("after a second signal, the input that was still waiting is left out");

    const std::vector<LongOutput> outputs = recording.result();
    if (target_) write_target(outputs);
    const std::vector<Difference> differences = verifies() ? verify(runner.info(), outputs) : std::vector<Difference>{};
    const bool agrees = all_agree(differences);
    arguments_.has("--json") ? print_json(runner, outputs, differences) : print_text(runner, outputs, differences);
    return agrees ? kDone : kNegativeVerdict;
  }

 private:
  bool verifies() const { return arguments_.has("--verify"); }
  static bool all_agree(const std::vector<Difference>& differences) {
    return std::all_of(differences.begin(), differences.end(), [](const auto& one) { return one.is_within_tolerance; });
  }

  void check_flags() const {
    if (!options_ && (model_.states().empty() || model_.inputs().empty())) {
      throw InvalidArgument(
          "{}: the model has no {} to step\n  hint: name its time axis with --axis, or pair its caches "
          "with --state IN=OUT",
          model_path(arguments_), model_.states().empty() ? "state" : "input");
    }
    if (!options_ && verifies()) throw InvalidArgument("--verify needs a whole-sequence model, and its --axis");
    if (arguments_.has("--tolerance") && (!verifies() || *arguments_.real("--tolerance") < 0)) {
      throw InvalidArgument("--tolerance goes with --verify, and cannot be negative");
    }
    if (arguments_.has("--raw") && !reads_pipe_ && !writes_pipe_) throw InvalidArgument("--raw goes with -i - or -o -");
    if (writes_pipe_ && arguments_.has("--json"))
      throw InvalidArgument("-o - and --json both need the standard output");
    if (reads_pipe_ && isatty(STDIN_FILENO) != 0) {
      throw InvalidArgument("there is no input\n  hint: give -i FILE, or pipe raw frames in");
    }
    if (writes_pipe_ && isatty(STDOUT_FILENO) != 0) {
      throw InvalidArgument("raw frames are not for a terminal\n  hint: give -o FILE, or pipe them on");
    }
    if (target_) check_output_path(*target_, model_.outputs());
  }

  /// The inputs with time left open, or with a leading axis of steps.
  std::vector<TensorInfo> expected_in_files() const {
    std::vector<TensorInfo> inputs = model_.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].shape) continue;
      std::vector<Dimension>& shape = *inputs[i].shape;
      if (!options_) {
        shape.insert(shape.begin(), {.symbol = kStepsSymbol});
      } else if (const auto axis = named_axis(model_, i, shape.size(), *options_)) {
        shape[*axis] = {.symbol = kTimeSymbol};
      }
    }
    return inputs;
  }

  /// The data settles every open size but time.
  void fix_open_sizes() {
    Shapes shapes;
    for (size_t i = 0; i < feed_.inputs.size(); ++i) {
      const TensorInfo& input = model_.inputs()[i];
      if (!feed_.inputs[i] || input.static_shape()) continue;
      Ints shape = feed_.inputs[i].shape;
      if (const auto axis = named_axis(model_, i, shape.size(), *options_)) {
        shape[*axis] = input.shape ? (*input.shape)[*axis].size.value_or(-1) : -1;
      }
      shapes[input.name] = shape;
    }
    if (!shapes.empty()) model_ = model_.with_shapes(shapes);
  }

  CompiledModel compiled(const Model& model) const { return compile(model, arguments_); }

  /// Tells the streaming form how long the inputs are, where they are at hand.
  Runner streamer(const std::vector<LongInput>& inputs) const {
    StreamOptions options = *options_;
    const std::string& first = options.axes[0].input;
    for (size_t i = first.empty() ? 0 : model_.input_index(first); i < inputs.size() && !reads_pipe_; ++i) {
      const auto axis = inputs[i] ? named_axis(model_, i, inputs[i].shape.size(), options) : std::nullopt;
      if (!axis) continue;
      options.length = inputs[i].shape[*axis];
      break;
    }
    const StreamingModel form(model_, options);
    return {form, compiled(form.model())};
  }

  void make_noise(const Runner& runner) {
    const StreamInfo& info = runner.info();
    std::vector<TensorInfo> inputs = runner.model().inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const StreamPort& port = info.inputs[i];
      if (!port.axis) continue;
      const int64_t frames = (ceil_div(info.latency, info.chunk) + kNoiseChunks) * port.frames;
      (*inputs[i].shape)[*port.axis].size =
          options_->length ? *options_->length * port.frames / info.chunk : fixed_length(i, port).value_or(frames);
    }
    std::vector<Tensor> tensors(inputs.size());
    fill_with_noise(tensors, inputs);
    feed_.inputs = in_memory(tensors);
  }

  std::optional<int64_t> fixed_length(size_t input, const StreamPort& port) const {
    return (*model_.inputs()[input].shape)[*port.axis].size;
  }

  void check_steps() const {
    const std::vector<LongInput>& inputs = feed_.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Ints& shape = inputs[i].shape;
      if (!shape.empty() && shape[0] > 0 && shape[0] == inputs[0].shape[0]) continue;
      throw InvalidArgument(
          "input '{}' is given {}, but every array needs a leading axis with the same number of steps, "
          "at least 1",
          model_.inputs()[i].name, type_text(inputs[i].type, shape));
    }
  }

  FrameWriter output_pipe(const std::vector<StreamPort>& outputs) const {
    if (outputs.size() != 1 || !outputs[0].axis) {
      throw InvalidArgument(
          "the standard output takes one output that streams, and the model has {} outputs\n  hint: "
          "pick one with --output, or give -o FILE.npz",
          outputs.size());
    }
    // A reader that has had enough ends the stream quietly.
    std::signal(SIGPIPE, SIG_IGN);
    return {*outputs[0].axis, samples_};
  }

  /// Finds before the work what would keep its result from being a sound, and its rate where it can.
  void prepare_target(const Runner& runner) {
    const StreamInfo& info = runner.info();
    if (!names_a_sound(*target_)) return;
    const StreamPort& output = info.outputs[0];
    require_sound(runner.model().outputs()[0], output);
    if (!rate_ && options_ && output.axis && !output.is_answer_so_far) {
      rate_ = rate_of_streamed_sound(*target_, info, feed_.sounds);
    }
    if (rate_) return;
    if (!reads_pipe_ && feed_.sounds.empty()) refuse_unknown_rate(*target_);
    if (!reads_pipe_) return;
    rate_ = kRateOfRawSound;
    warn("raw samples have no rate, so {} is marked as {} Hz\n  hint: give its rate with --rate", *target_, *rate_);
  }

  /// Judges by what one step gives.
  void require_sound(const TensorInfo& output, const StreamPort& port) const {
    std::optional<Ints> shape = output.static_shape();
    if (!shape) return;
    if (!options_) shape->insert(shape->begin(), 1);
    if (port.is_answer_so_far) shape = without_axis(*shape, 0);
    try {
      frames_as_sound({output.type, *shape, {}, port.is_answer_so_far ? std::nullopt : port.axis, !options_});
    } catch (const Error& error) {
      throw with_context(error, format("-o {}", *target_));
    }
  }

  void write_target(const std::vector<LongOutput>& outputs) {
    if (!rate_ && names_a_sound(*target_)) rate_ = rate_of_like_sound(*target_, outputs[0], feed_.sounds);
    write_outputs(*target_, model_.outputs(), outputs, rate_);
  }

  void play_files(Runner& runner, const Taker& take) {
    const double share = play(runner, feed_.inputs, take);
    // An output's rate is judged by the length of what was played.
    for (InputSound& sound : feed_.sounds) sound.frames = std::llround(static_cast<double>(sound.frames) * share);
  }

  /// Streams the one input that no file gave. Stepped inputs that a file gave keep their first step's value.
  void play_pipe(Runner& runner, const Taker& take) {
    const std::vector<StreamPort>& ports = runner.info().inputs;
    std::vector<Tensor> chunks = feed_.whole();
    const auto piped =
        static_cast<size_t>(std::find_if(chunks.begin(), chunks.end(), std::logical_not()) - chunks.begin());
    for (size_t i = 0; i < ports.size(); ++i) {
      const bool is_whole =
          chunks[i] && (options_ ? !ports[i].axis : chunks[i].rank() > 0 && chunks[i].shape()[0] == 1);
      if (piped < ports.size() && (i == piped ? ports[i].axis.has_value() : is_whole)) continue;
      throw InvalidArgument(
          "the standard input can feed only one input, whose frames no other must keep up with; '{}' "
          "does not fit that\n  hint: give each other input one value with -i NAME=FILE, and add -i -",
          ports[i].name);
    }
    const TensorInfo& input = runner.model().inputs()[piped];
    auto shape = input.static_shape();
    if (!shape) {
      throw InvalidArgument("raw data has no shape, and input '{}' is {}\n  hint: give --input_shape", input.name,
                            input);
    }
    if (!options_) shape->insert(shape->begin(), 1);

    const size_t axis = *ports[piped].axis;
    FrameReader reader(input.type, *shape, axis, samples_);
    std::vector<Tensor> heard;
    if (!writes_pipe_) end_input_on_signals();
    while ((chunks[piped] = reader.read())) {
      if (verifies()) heard.push_back(chunks[piped]);
      if (!take(runner.push(chunks))) return;
    }
    if (verifies() && heard.empty())
      throw InvalidArgument("the standard input is empty, so there is nothing to verify");
    if (verifies()) feed_.inputs[piped] = LongInput::of(joined(heard, axis));
    try {
      take(runner.flush());
    } catch (const Error& error) {
      // A signal falls at any length. The frames so far are right for a sequence that goes on.
      if (!was_interrupted() || verifies() || error.kind() != Error::Kind::invalid_argument) throw;
      note(
          "the model cannot end at the frame where the input was interrupted, so the last of its results are left out");
    }
  }

  std::vector<Difference> compare_with_whole(const std::vector<Tensor>& inputs,
                                             std::span<const LongOutput> streamed) const {
    std::vector<Tensor> outputs;
    for (const LongOutput& output : streamed) outputs.push_back(output.whole());
    Shapes shapes;
    for (size_t i = 0; i < inputs.size(); ++i) shapes[model_.inputs()[i].name] = inputs[i].shape();
    Request request = compiled(model_.with_shapes(shapes)).create_request();
    for (size_t i = 0; i < inputs.size(); ++i) request.set_input(i, inputs[i]);
    request.infer();
    return compare(model_.outputs(), outputs, request.outputs(),
                   arguments_.real("--tolerance").value_or(kDefaultTolerance));
  }

  /// A model that was exported at a fixed length may take no other. Then a clip of that length is streamed again.
  std::vector<Difference> verify(const StreamInfo& info, const std::vector<LongOutput>& outputs) const {
    const std::vector<Tensor> inputs = feed_.whole();
    std::vector<Tensor> clips = inputs;
    bool is_fixed = false;
    bool is_clipped = false;
    for (size_t i = 0; i < clips.size(); ++i) {
      const auto axis = info.inputs[i].axis;
      const auto frames = axis ? fixed_length(i, info.inputs[i]) : std::nullopt;
      is_fixed = is_fixed || frames;
      if (!frames || clips[i].shape()[*axis] <= *frames) continue;
      clips[i] = frames_of(clips[i], *axis, 0, *frames);
      is_clipped = true;
    }
    if (!options_->windows.empty() && !is_fixed) {
      throw InvalidArgument(
          "a window equals the whole sequence only on a clip that just fills it\n  hint: to --verify, "
          "give the input that length with --input_shape");
    }
    if (!is_clipped) return compare_with_whole(inputs, outputs);
    try {
      if (options_->windows.empty()) {
        const std::vector<Difference> differences = compare_with_whole(inputs, outputs);
        const auto mismatches = [](const Difference& one) { return one.mismatch.has_value(); };
        if (std::none_of(differences.begin(), differences.end(), mismatches)) return differences;
      }
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::internal) throw;
    }

    note("the model takes only the length it was exported with, so that much of the input is verified");
    Runner runner = streamer(in_memory(clips));
    Recording recording(info.outputs, false);
    play(runner, in_memory(clips), [&](std::span<const Tensor> tensors) { return recording.add(tensors), true; });
    return compare_with_whole(clips, recording.result());
  }

  void print_json(const Runner& runner, std::span<const LongOutput> outputs,
                  const std::vector<Difference>& differences) const {
    const StreamInfo& info = runner.info();
    const Latencies& times = runner.step_times();
    Json::Members delays;
    Json::Members axes;
    for (const StreamPort& output : info.outputs) {
      delays.emplace_back(output.name, output.delay);
      axes.emplace_back(output.name, output.is_answer_so_far ? std::nullopt : output.axis);
    }
    Json::Members members{{"delay", Json::object(delays)},
                          {"axis", Json::object(axes)},
                          {"latency_frames", info.latency},
                          {"chunk", info.chunk},
                          {"assumptions", info.assumptions},
                          {"steps", times.count()},
                          {"step_ms", times.count() == 0 ? Json()
                                                         : Json::object({{"min", times.least()},
                                                                         {"median", times.percentile(50)},
                                                                         {"p99", times.percentile(99)},
                                                                         {"p999", times.percentile(99.9)}})},
                          {"outputs", summary_json(model_.outputs(), outputs)}};
    if (verifies()) {
      members.emplace_back("ok", all_agree(differences));
      members.emplace_back("difference", to_json(differences));
    }
    write_result(Json::object(members).text());
  }

  void print_text(const Runner& runner, std::span<const LongOutput> outputs,
                  const std::vector<Difference>& differences) const {
    if (!target_ && !verifies()) print_summary(model_.outputs(), outputs);
    std::vector<std::string> lines = options_ ? describe_delays(runner.info()) : std::vector<std::string>{};
    for (const Difference& difference : differences) lines.push_back(describe(difference));
    if (const Latencies& times = runner.step_times(); verifies() && times.count() > 0) {
      lines.push_back(format("time per step: {:.1f} us at the median, {:.1f} us at the 99th percentile, over {} steps",
                             times.percentile(50) * 1000, times.percentile(99) * 1000, times.count()));
    }
    for (const std::string& line : lines) (writes_pipe_ ? write_remark : write_result)(line);
  }

  const Arguments& arguments_;
  std::optional<StreamOptions> options_;
  Model model_;
  std::optional<int64_t> rate_;
  std::vector<std::string> files_;
  std::optional<std::string> target_;
  bool reads_pipe_ = false;
  bool writes_pipe_ = false;
  Samples samples_ = Samples::native;
  OpenFeed feed_;
};

}  // namespace

Command stream_command() {
  return {
      .name = "stream",
      .summary = "Feed a model a chunk at a time, or step one that has state",
      .examples =
          {"brink stream model.onnx --axis 2 --chunk 160 -i noisy.wav -o clean.wav",
           "brink stream model.onnx --axis 2 --verify",
           "arecord -t raw -f S16_LE -r 16000 | brink stream model.onnx --axis 2 --chunk 160 --raw s16 > out.raw",
           "brink stream cached.onnx --state cache_in=cache_out -i steps.npz -o outputs.npz"},
      .groups =
          {{"Options",
            {{"-i", "[NAME=]FILE", "Input data: .npz, .npy, .wav or raw .bin; - or none for raw frames on stdin", true},
             {"-o", "FILE", "Write the outputs: .npz, or for one output .npy, .wav or .bin; - for stdout"},
             {"--raw", "f32|s16", "The samples on stdin and stdout; the model's own type by default"},
             kRateFlag,
             {"--verify", "", "Also run the whole sequence, and report the difference and the time per step"},
             {"--tolerance", "NUMBER", "The difference allowed, as a share of the largest value; 1e-4 by default"},
             kJsonFlag}},
           device_flags(),
           stream_flags(),
           model_flags()},
      .run = [](const Arguments& arguments) { return Session(arguments).run(); }};
}

}  // namespace brink::cli
