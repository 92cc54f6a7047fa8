#include <algorithm>
#include <array>

#include "base/text.h"
#include "brink/check.h"

namespace brink {

std::string to_string(CheckedLayer::Fault fault) {
  constexpr std::array kNames{"none", "error", "overflow", "saturation", "not_finite", "shape", "fusion", "drift"};
  return kNames.at(static_cast<size_t>(fault));
}

const CheckedLayer* CheckResult::first_bad() const {
  const auto found = std::find_if(layers.begin(), layers.end(),
                                  [](const CheckedLayer& layer) { return layer.fault != CheckedLayer::Fault::none; });
  return found != layers.end() ? &*found : nullptr;
}

std::string CheckResult::summary() const {
  const CheckedLayer* bad = first_bad();
  if (bad == nullptr) return format("No layer is at fault, of {} listed.", layers.size());
  const bool has_node = !bad->node.empty() && bad->node != bad->name;
  return format("The first layer at fault is '{}' ({}{}{}): {}.", bad->name, bad->op,
                has_node ? format(", node '{}'", bad->node) : "",
                bad->inside.empty() ? "" : format(", fused into '{}'", bad->inside), bad->reason);
}

Report CheckResult::report() const {
  using Worse = Report::Column::Worse;
  Report page{.title = "Error of each layer",
              .summary = summary(),
              .facts = {{"Tested", tested}, {"Reference", reference}, {"Layers", std::to_string(layers.size())}},
              .columns = {{"Own relative error", Worse::higher, true},
                          {"Own SNR (dB)", Worse::lower},
                          {"Accumulated relative error", Worse::higher, true},
                          {"Accumulated SNR (dB)", Worse::lower},
                          {"Accumulated absolute error", Worse::higher, true},
                          {"NaN"},
                          {"Infinite"},
                          {"Saturated", Worse::higher},
                          {"Precision"},
                          {"Device"},
                          {"Kernel"},
                          {"Covers"}}};
  const bool is_timed =
      std::any_of(layers.begin(), layers.end(), [](const CheckedLayer& layer) { return layer.time_us.has_value(); });
  if (is_timed) page.columns.push_back({"Time (µs)", Worse::higher});
  for (const std::string& notice : notices) page.facts.emplace_back("Note", notice);
  for (const std::string& warning : warnings) page.facts.emplace_back("Warning", warning);

  for (const CheckedLayer& layer : layers) {
    Report::Row row{.name = layer.name,
                    .op = layer.op,
                    .cells = {layer.own.max_rel, layer.own.snr_db, layer.accumulated.max_rel, layer.accumulated.snr_db,
                              layer.accumulated.max_abs, static_cast<double>(layer.values.nans),
                              static_cast<double>(layer.values.infinities), static_cast<double>(layer.saturated),
                              to_string(layer.precision), layer.device, layer.kernel, join(layer.covers, ", ")},
                    .inputs = layer.inputs,
                    .alert = layer.reason};
    if (layer.time_us) row.cells.emplace_back(*layer.time_us);
    page.rows.push_back(std::move(row));
  }
  return page;
}

}  // namespace brink
