#include "analysis/check/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace brink::checking {
namespace {

using Fault = CheckedLayer::Fault;

/// What a precision allows. Floats err in proportion, so their worst element counts. Quantisation cuts off outliers
/// on purpose, so the power of its noise counts.
struct Allowance {
  std::optional<double> max_rel;
  std::optional<double> min_snr_db;
  /// For the accumulated error of an output.
  double output_snr_db = 0;
};

/// By Precision.
constexpr std::array<Allowance, 5> kAllowances{{{1e-4, {}, 40},  //
                                                {{}, 40, 20},
                                                {1e-2, {}, 20},
                                                {8e-2, {}, 10},
                                                {{}, 15, 3}}};
/// For a layer that rounds inside, where a near tie moves an element by a whole level. In a narrower type than
/// f32 so many move that it counts as quantised.
constexpr double kRoundingSnrDb = 40;
/// What is left when inputs cancel is the rounding of the inputs, some 16 units in the last place of f32. Inputs
/// count only up to a size, since the large ones are masks.
constexpr double kResidue = 1e-6;
constexpr double kLargestCancelling = 32;
constexpr double kSmallestF16 = 0x1p-24;

struct Limits {
  std::optional<double> max_rel = {};
  std::optional<double> min_snr_db = {};
  /// An error up to this passes in any case.
  double max_abs = 0;
};

double largest_step(const Storage& storage) {
  if (!storage.quantization) return 0;
  constexpr double kSlack = 1.25;  // For the rounding of the reals to f32.
  return kSlack * *std::max_element(storage.quantization->scales.begin(), storage.quantization->scales.end());
}

/// The range from 0 to 1 is the operator's, and no calibration can make its steps finer.
bool holds_probabilities(const Storage& storage) {
  if (!storage.quantization || storage.quantization->scales.size() != 1) return false;
  const auto [scale, zero_point] = scale_at({{}, storage.quantization}, 0);
  const auto [least, most] = range_of(storage.type);
  return (zero_point == least || zero_point == 0) && std::abs((most - zero_point) * scale - 1) < 0.01;
}

double probability_step(const Measurement& measurement) {
  double step = 0;
  for (const Storage& storage : {measurement.storage, measurement.reference_storage}) {
    if (holds_probabilities(storage)) step = std::max(step, largest_step(storage));
  }
  return step;
}

std::string share(int64_t part, const Tally& tally) { return format("{} of {} values", part, tally.elements); }

class Judge {
 public:
  Judge(const Case& the_case, const Comparison& comparison) : case_(the_case), comparison_(&comparison) {
    for (const auto& [key, measurement] : comparison.layers) {
      if (key.role != Key::Role::tensor) continue;
      const Pairing::Pair& pair = case_.pairing.pairs.at(key);
      const size_t unit = *case_.tested.entries[pair.tested].unit;
      by_unit_[unit] = &measurement;
      measured_.insert(unit);
      reference_measured_.insert(*case_.reference.entries[pair.reference].unit);
    }
  }

  Finding finding(const Key& key, const Measurement& measurement) const {
    const Pairing::Pair& pair = case_.pairing.pairs.at(key);
    const auto segment_of = [&](const Topology& side, size_t entry, const std::set<size_t>& measured) {
      return side.segment(entry, key.role == Key::Role::tensor ? side.entries[entry].unit : std::nullopt, measured);
    };
    Finding finding{described(key, measurement), pair.tested, segment_of(case_.tested, pair.tested, measured_)};
    const Topology::Segment theirs = segment_of(case_.reference, pair.reference, reference_measured_);
    for (const Origin& origin : finding.segment.covers) {
      if (!origin.name.empty()) finding.layer.covers.push_back(origin.name);
    }
    finding.has_other_weights = case_.reference.has_nodes && finding.segment.fingerprint != theirs.fingerprint;
    finding.reference_covers = theirs.covers;
    finding.precision = precision_of(measurement, finding.segment, theirs);
    pronounce(finding.layer, measurement, limits_of(measurement, finding, theirs));
    return finding;
  }

 private:
  CheckedLayer described(const Key& key, const Measurement& measurement) const {
    Origin origin = case_.tested.entries[case_.pairing.pairs.at(key).named].origin;
    if (key.role == Key::Role::state) origin = {"", "State"};
    return {.name = key.name,
            .node = origin.name,
            .op = origin.op.empty() ? "Input" : origin.op,
            .device = measurement.device,
            .kernel = measurement.kernel,
            .precision = measurement.narrowest_type,
            .accumulated = measurement.accumulated.deviation(),
            .own = measurement.own.deviation(),
            .values = measurement.accumulated.actual,
            .reference_values = measurement.accumulated.expected,
            .elements = measurement.accumulated.elements,
            .saturated = measurement.accumulated.saturated};
  }

  /// Weights that were f16 already are rounded again if a converter has folded something into them.
  bool differ_by_rounded_weights() const {
    const Topology& ours = case_.tested;
    const Topology& theirs = case_.reference;
    const bool is_rewritten = theirs.has_nodes && ours.entries.size() != theirs.entries.size();
    return ours.has_half_weights != theirs.has_half_weights || (ours.has_half_weights && is_rewritten);
  }

  /// Inputs and weights count only where the sides differ in them: the same integers are exact on both.
  Precision precision_of(const Measurement& measurement, const Topology::Segment& ours,
                         const Topology::Segment& theirs) const {
    Precision precision = std::max(measurement.precision, measurement.reference_precision);
    const auto consider = [&](Precision a, Precision b) { precision = std::max({precision, a, b}); };
    for (const size_t unit : ours.parents) {
      const Measurement& parent = *by_unit_.at(unit);
      if (parent.storage != parent.reference_storage) consider(parent.precision, parent.reference_precision);
    }
    if (case_.reference.has_nodes && ours.weights != theirs.weights) consider(ours.weights, theirs.weights);
    if (ours.may_take_bytes || theirs.may_take_bytes) precision = Precision::int8;
    if (differ_by_rounded_weights()) consider(Precision::half, Precision::half);
    return precision;
  }

  Limits limits_of(const Measurement& measurement, const Finding& finding, const Topology::Segment& theirs) const {
    const Topology::Segment& ours = finding.segment;
    double input_peak = ours.parents.empty() ? comparison_->input_peak : 0;
    for (const size_t unit : ours.parents) input_peak = std::max(input_peak, by_unit_.at(unit)->accumulated.peak);
    double residue = kResidue * std::min(input_peak, kLargestCancelling);
    if (finding.precision == Precision::half) residue = std::max(residue, kSmallestF16);
    const CheckOptions& options = case_.options;
    if (options.tolerance || options.min_snr_db) return {options.tolerance, options.min_snr_db};

    const double products = static_cast<double>(std::max({size_t{1}, ours.products, theirs.products}));
    const bool rounds = ours.rounds || theirs.rounds;
    const bool share_levels = measurement.storage.quantization && measurement.storage == measurement.reference_storage;
    if (share_levels && products == 1 && !measurement.is_computed_narrow) {
      return {.max_rel = 0, .max_abs = largest_step(measurement.storage)};
    }
    if (measurement.storage.is_exact() && measurement.reference_storage.is_exact() && !rounds) return {.max_rel = 0};

    const Allowance& allowance = kAllowances.at(static_cast<size_t>(finding.precision));
    Limits limits{allowance.max_rel, allowance.min_snr_db, std::max(residue, probability_step(measurement))};
    if (share_levels) limits.max_abs = std::max(limits.max_abs, largest_step(measurement.storage));
    if (rounds && limits.max_rel) {
      limits.min_snr_db = finding.precision == Precision::full ? kRoundingSnrDb : kAllowances.back().min_snr_db;
      limits.max_rel.reset();
    }
    // Where several layers are measured as one, the powers of their errors add up.
    if (limits.max_rel) *limits.max_rel *= std::sqrt(products);
    if (limits.min_snr_db) limits.min_snr_db = std::max(*limits.min_snr_db - 10 * std::log10(products), kLeastSnrDb);
    return limits;
  }

  static void pronounce(CheckedLayer& layer, const Measurement& measurement, const Limits& limits) {
    const Tally& own = measurement.own;
    const auto blame = [&](Fault fault, std::string reason) {
      layer.fault = fault;
      layer.reason = std::move(reason);
    };

    if (own.shapes) {
      return blame(Fault::shape,
                   format("its shape is {}, and the reference's is {}", own.shapes->first, own.shapes->second));
    }
    if (own.overflowed > 0) {
      const double reach = std::max(-own.expected.min, own.expected.max);
      return blame(Fault::overflow,
                   format("{} overflow {}, which ends at {:.5g}: the reference reaches {:.5g}",
                          share(own.overflowed, own), layer.precision, range_of(layer.precision).second, reach));
    }
    if (own.not_finite > 0) {
      return blame(Fault::not_finite,
                   format("it gives {} NaN and {} infinite values, where the reference gives {} and {}",
                          own.actual.nans, own.actual.infinities, own.expected.nans, own.expected.infinities));
    }
    const std::string excess = excess_of(layer.own, limits);
    if (excess.empty()) return;
    if (own.saturation_noise <= own.noise / 2) return blame(Fault::error, excess);
    blame(Fault::saturation,
          format("{} saturate {}: it spans {:.4g} to {:.4g} and the reference {:.4g} to {:.4g}, so {}",
                 share(own.saturated, own), layer.precision, own.actual.min, own.actual.max, own.expected.min,
                 own.expected.max, excess));
  }

  /// Empty if it is within the limits.
  static std::string excess_of(const Deviation& own, const Limits& limits) {
    if (own.max_abs <= limits.max_abs) return {};
    if (limits.max_rel == 0) {
      return format("its own error is up to {:.3g}, where {:.3g} is allowed", own.max_abs, limits.max_abs);
    }
    if (limits.max_rel && own.max_rel > *limits.max_rel) {
      return format("its own relative error is {:.2e}, where {:.2g} is allowed", own.max_rel, *limits.max_rel);
    }
    if (limits.min_snr_db && own.snr_db < *limits.min_snr_db) {
      return format("its own SNR is {:.1f} dB, where {:.3g} dB are needed", own.snr_db, *limits.min_snr_db);
    }
    return {};
  }

  /// The error then has half the power of the signal.
  static constexpr double kLeastSnrDb = 3;

  Case case_;
  const Comparison* comparison_;
  std::map<size_t, const Measurement*> by_unit_;
  std::set<size_t> measured_;
  std::set<size_t> reference_measured_;
};

/// A quantiser may cut off on purpose what the next layer would flatten anyway, as before a Tanh. The error then ends
/// there.
void excuse_harmless_saturation(Findings& findings, const Topology& topology) {
  constexpr double kLeastRecoveryDb = 10;
  std::map<size_t, double> worst_reader;
  for (const auto& [key, finding] : findings) {
    for (const size_t unit : finding.segment.parents) {
      double& snr_db = worst_reader.emplace(unit, finding.layer.accumulated.snr_db).first->second;
      snr_db = std::min(snr_db, finding.layer.accumulated.snr_db);
    }
  }
  for (auto& [key, finding] : findings) {
    CheckedLayer& layer = finding.layer;
    if (layer.fault != Fault::saturation || key.role != Key::Role::tensor) continue;
    const auto reader = worst_reader.find(*topology.entries[finding.entry].unit);
    if (reader == worst_reader.end() || reader->second < layer.own.snr_db + kLeastRecoveryDb) continue;
    layer.fault = Fault::none;
    layer.reason.clear();
  }
}

/// The first layer with a NaN or an infinity that the reference lacks, or else the one where the accumulated SNR falls
/// furthest below that of its inputs. Returns it with that fall.
std::pair<CheckedLayer*, double> amplifier_among(Findings& findings, const Topology& topology) {
  // Stands in for the infinite SNR of a tensor that is exact so far.
  constexpr double kCeilingDb = 140;
  std::map<size_t, double> snr_by_unit;
  for (const auto& [key, finding] : findings) {
    if (key.role == Key::Role::tensor)
      snr_by_unit[*topology.entries[finding.entry].unit] = finding.layer.accumulated.snr_db;
  }
  std::tuple<double, int64_t> worst{-kCeilingDb, 0};
  CheckedLayer* amplifier = &findings.begin()->second.layer;
  for (auto& [key, finding] : findings) {
    double before = kCeilingDb;
    for (const size_t unit : finding.segment.parents)
      before = snr_by_unit.contains(unit) ? std::min(before, snr_by_unit.at(unit)) : before;
    // The first narrow layer falls from exact to its own SNR, which is no amplification.
    if (before == kCeilingDb) before = std::min(before, finding.layer.own.snr_db);
    const std::tuple fall{before - finding.layer.accumulated.snr_db, -static_cast<int64_t>(finding.entry)};
    if (std::isnan(std::get<0>(fall)) || fall <= worst) continue;
    worst = fall;
    amplifier = &finding.layer;
  }
  return {amplifier, std::get<0>(worst)};
}

}  // namespace

Findings judge(const Case& the_case, const Comparison& comparison) {
  const Judge judge(the_case, comparison);
  Findings findings;
  for (const auto& [key, measurement] : comparison.layers) findings.emplace(key, judge.finding(key, measurement));
  if (!the_case.options.tolerance && !the_case.options.min_snr_db)
    excuse_harmless_saturation(findings, the_case.tested);
  return findings;
}

void judge_drift(const Case& the_case, const Comparison& comparison, Findings& findings) {
  Precision coarsest = Precision::full;
  double step = 0;
  for (const auto& [key, finding] : findings) {
    if (finding.is_bad()) return;
    coarsest = std::max(coarsest, finding.segment.rounds ? Precision::int8 : finding.precision);
  }
  for (const auto& [key, measurement] : comparison.layers) step = std::max(step, probability_step(measurement));
  const bool has_own_limits = the_case.options.tolerance || the_case.options.min_snr_db;
  const double needed = kAllowances.at(static_cast<size_t>(coarsest)).output_snr_db;
  for (const auto& [key, measurement] : comparison.layers) {
    const Finding& finding = findings.at(key);
    const Deviation& drift = finding.layer.accumulated;
    if (key.role != Key::Role::output || measurement.accumulated.shapes) continue;
    const bool is_lost = measurement.accumulated.not_finite > 0;
    const bool is_steady = !measurement.storage.is_exact() && !the_case.tested.entries[finding.entry].is_decided;
    const double residue = std::max(step, kResidue * std::min(comparison.input_peak, kLargestCancelling));
    if (!is_lost && (has_own_limits || !is_steady || drift.snr_db >= needed || drift.max_abs <= residue)) continue;

    const auto [culprit, fall] = amplifier_among(findings, the_case.tested);
    culprit->fault = Fault::drift;
    culprit->reason =
        is_lost ? format("small errors add up to NaN or infinity here, and reach output '{}'", key.name)
                : format(
                      "small errors add up to an SNR of {:.1f} dB at output '{}', where {} dB are needed, and they "
                      "grow most here, by {:.1f} dB",
                      drift.snr_db, key.name, needed, fall);
    return;
  }
}

}  // namespace brink::checking
