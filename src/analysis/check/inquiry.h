#pragma once

#include "analysis/check/verdict.h"

namespace brink::checking {

/// The side that the tested one is compared with.
struct Opponent {
  const Topology& topology;
  const Pairing& pairing;
  Yardstick& yardstick;
  std::string title;
  /// Gives the same reference with these entries kept from fusion, or null if `yardstick` already shows all that it
  /// can.
  std::function<std::unique_ptr<Yardstick>(const std::vector<size_t>& entries)> unfused = {};
  /// Whether it may hold another model than the tested one.
  bool may_differ = true;
};

/// The units that the options ask for by name. Throws if there is no such layer.
std::set<size_t> requested_units(const CheckSide& side, const Topology& topology, const CheckOptions& options);

/// The whole of a check: compares, judges, looks inside fused steps, and lists what it found.
CheckResult inquire(const CheckSide& side, const Topology& topology, const Subject& subject, const Opponent& opponent,
                    const Steps& steps, const CheckOptions& options);

}  // namespace brink::checking
