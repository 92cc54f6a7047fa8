#pragma once

#include "brink/benchmark.h"

// What the reports of a benchmark say in the same way.
namespace brink {

inline bool is_executed(const Counter& counter) { return counter.status == Counter::Status::executed; }

/// The model's file name, without its folder and extension.
std::string topology_of(const Benchmark& result);
/// OpenVINO's name for an element type, such as "FP32" or "U8".
std::string openvino_precision(ElementType type);
/// Throws InvalidArgument if there are no counters to make `what` from.
void require_counters(const Benchmark& result, std::string_view what);

}  // namespace brink
