#pragma once

#include "brink/benchmark.h"
#include "command.h"

// From benchmark_app's flags to brink's options.
namespace brink::cli {

FlagGroup run_length_flags();
FlagGroup compatibility_flags();

/// The arguments, with all that they imply spelt out: what -load_config holds, the requests and threads for -hint and
/// -nstreams, and the devices' settings.
Arguments with_implied_settings(Arguments arguments);
/// Takes the result of with_implied_settings().
BenchmarkOptions benchmark_options(const Arguments& arguments);
/// Writes a file from which -load_config gives the same requests, threads and settings.
void dump_config(const std::string& path, const Arguments& arguments);

}  // namespace brink::cli
