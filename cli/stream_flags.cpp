#include "stream_flags.h"

#include "base/errors.h"
#include "console.h"
#include "flag_syntax.h"

namespace brink::cli {
namespace {

/// Reads "NAME=NUMBER" or "NUMBER", in a list or by repeating the flag. A name may hold '='.
std::vector<std::pair<std::string, std::int64_t>> named_numbers(const Arguments& arguments, std::string_view flag,
                                                                std::string_view expected, bool needs_name) {
  std::vector<std::pair<std::string, std::int64_t>> entries;
  for (const std::string& value : arguments.all(flag)) {
    for (const std::string& entry : split_outside_brackets(value)) {
      const size_t sign = entry.rfind('=');
      const bool is_named = sign != std::string::npos;
      const auto number = parse_integer(is_named ? entry.substr(sign + 1) : entry);
      if (!number || sign == 0 || (needs_name && !is_named)) throw InvalidArgument("{}, not '{}'", expected, entry);
      entries.emplace_back(is_named ? trim(std::string_view(entry).substr(0, sign)) : "", *number);
    }
  }
  return entries;
}

}  // namespace

FlagGroup stream_flags() {
  return {"Streaming",
          {{"--stream --axis", "[INPUT=]AXIS", "Stream a whole-sequence model, along this axis of its inputs", true},
           {"--chunk", "FRAMES", "Frames in one step; the fewest that fit the strides by default"},
           {"--length", "FRAMES", "Frames in the whole stream, where strides line up by it and no file tells"},
           {"--window", "NODE=FRAMES", "Slide a pool or flatten over that many frames, not over all of time", true}}};
}

std::optional<StreamOptions> stream_options(const Arguments& arguments) {
  if (!arguments.has("--stream")) {
    for (const std::string_view flag : {"--chunk", "--length", "--window"}) {
      if (arguments.has(flag))
        throw InvalidArgument("{} needs a time axis\n  hint: name it with --axis or --stream", flag);
    }
    return std::nullopt;
  }
  StreamOptions options{.chunk = arguments.integer("--chunk", 1, INT32_MAX),
                        .length = arguments.integer("--length", 1, int64_t{1} << 50)};
  for (auto& [input, axis] :
       named_numbers(arguments, "--stream", "--axis or --stream: expected AXIS or INPUT=AXIS", false)) {
    options.axes.push_back({std::move(input), axis});
  }
  for (const auto& [node, frames] : named_numbers(arguments, "--window", "--window: expected NODE=FRAMES", true)) {
    if (!options.windows.emplace(node, frames).second) throw InvalidArgument("--window: '{}' is given twice", node);
  }
  return options;
}

Model streaming_form(Model model, const Arguments& arguments) {
  const auto options = stream_options(arguments);
  if (!options) return model;
  const StreamingModel form(model, *options);
  if (!options->length && form.model().metadata().contains("brink.length")) {
    throw InvalidArgument("{}\n  hint: confirm that every stream has that length with --length {}",
                          form.info().assumptions.back(), form.model().metadata().at("brink.length"));
  }
  for (const std::string& assumption : form.info().assumptions) warn("{}", assumption);
  for (const std::string& line : describe_delays(form.info())) note("{}", line);
  return form.model();
}

std::vector<std::string> describe_delays(const StreamInfo& info) {
  std::vector<std::string> lines;
  for (const StreamPort& output : info.outputs) {
    if (!output.axis) continue;
    lines.push_back(format("output '{}' has a delay of {} frame{}, and gives {} along axis {} for each chunk of {}",
                           output.name, output.delay, output.delay == 1 ? "" : "s", output.frames, *output.axis,
                           info.chunk));
  }
  return lines;
}

}  // namespace brink::cli
