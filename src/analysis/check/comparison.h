#pragma once

#include "analysis/check/tally.h"
#include "analysis/check/yardstick.h"

namespace brink::checking {

/// What was found of one layer, over all samples and iterations.
struct Measurement {
  Storage storage;
  Storage reference_storage;
  /// The coarser of how each side computes and keeps it.
  Precision precision = Precision::full;
  Precision reference_precision = Precision::full;
  ElementType narrowest_type = ElementType::f32;
  /// Whether either side computes it in a float type of 16 bits.
  bool is_computed_narrow = false;
  /// Which of the times that the device shows it counts, from 0.
  int showing = 0;
  std::string device = {};
  std::string kernel = {};
  Tally accumulated = {};
  Tally own = {};
};

struct Comparison {
  /// By Key::layer(). Of several layers that are one tensor on the tested device, only the earliest is here.
  std::map<Key, Measurement> layers;
  /// The largest magnitude among the inputs.
  double input_peak = 0;
};

/// The tested model's inputs for each step.
struct Steps {
  size_t count = 0;
  std::function<std::vector<Stored>(size_t step)> inputs;
};

/// Runs each step on the tested side undisturbed, and with every layer fed from the yardstick.
Comparison compare(const Subject& tested, Yardstick& yardstick, const Pairing& pairing, const Steps& steps);

}  // namespace brink::checking
