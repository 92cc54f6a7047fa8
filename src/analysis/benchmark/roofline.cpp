#include "analysis/benchmark/roofline.h"

#include <algorithm>
#include <set>

#include "compile/graph_steps.h"

namespace brink {

std::vector<DevicePeak> measure_peaks(std::span<const Target> targets, std::span<const Counter> counters) {
  std::vector<DevicePeak> peaks;
  for (const Target& target : targets) {
    bool moves_data = false;
    std::set<ElementType> precisions;
    for (const Counter& counter : counters) {
      if (counter.device != target.name) continue;
      moves_data = moves_data || counter.bytes > 0;
      if (counter.flops > 0) precisions.insert(counter.precision.value());
    }
    if (!moves_data) continue;
    DevicePeak peak{.device = target.name, .bytes_per_second = target.device->peak_bandwidth()};
    for (const ElementType precision : precisions) {
      if (const auto flops = target.device->peak_flops(precision)) peak.flops_per_second[precision] = *flops;
    }
    if (peak.bytes_per_second || !peak.flops_per_second.empty()) peaks.push_back(std::move(peak));
  }
  return peaks;
}

std::string to_string(const DevicePeak& peak) {
  std::vector<std::string> parts;
  for (const auto& [precision, rate] : peak.flops_per_second) {
    parts.push_back(format("{:.1f} G{}OP/s in {}", rate / 1e9, is_float(precision) ? "FL" : "", precision));
  }
  if (peak.bytes_per_second) parts.push_back(format("{:.1f} GB/s", *peak.bytes_per_second / 1e9));
  return join(parts, ", ");
}

Roofline Benchmark::roofline(const Counter& counter) const {
  const auto peak =
      std::find_if(peaks.begin(), peaks.end(), [&](const DevicePeak& one) { return one.device == counter.device; });
  // A transfer is limited by the link between two memories, which is not measured.
  if (peak == peaks.end() || counter.time_us <= 0 || !counter.precision || counter.op == kTransferOp) return {};

  Roofline line;
  const double seconds = counter.time_us / 1e6;
  const auto flops = peak->flops_per_second.find(*counter.precision);
  if (counter.flops > 0 && flops != peak->flops_per_second.end()) {
    line.arithmetic_share = counter.flops / seconds / flops->second;
  }
  if (counter.bytes > 0 && peak->bytes_per_second) {
    line.bandwidth_share = counter.bytes / seconds / *peak->bytes_per_second;
  }
  if (line.bandwidth_share && (line.arithmetic_share || counter.flops == 0)) {
    const double share = std::max(line.arithmetic_share.value_or(0), *line.bandwidth_share);
    line.lost_us = counter.time_us * std::max(0.0, 1 - share);
  }
  return line;
}

}  // namespace brink
