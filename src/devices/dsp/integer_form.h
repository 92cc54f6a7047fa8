#pragma once

#include "compile/device.h"
#include "devices/dsp/settings.h"

namespace brink::dsp {

struct IntegerForm {
  Graph graph;
  /// The layers that were float, and the samples that they were calibrated on.
  size_t quantized_layers = 0;
  size_t frames = 0;
  /// It came with layers in integers, which have kept their scales.
  bool keeps_own_scales = false;
  /// By source node: why a layer that the device has a kernel for could not be quantised.
  std::map<std::string, std::string> obstacles = {};
  std::vector<std::string> warnings = {};
};

/// A simplified graph with every node that `is_taken` in integers. Float layers are calibrated by running on `host`;
/// for a mere query they get arbitrary scales instead.
IntegerForm integer_form(Graph graph, const NodeFilter& is_taken, const Settings& settings,
                         const DeviceOptions& options, Device& host);

/// QuantizeLinear or DequantizeLinear.
bool is_conversion(const Op& op);
/// Whether the node copies elements without looking at them, and so needs no arithmetic of any kind.
bool only_copies(const Op& op);

}  // namespace brink::dsp
