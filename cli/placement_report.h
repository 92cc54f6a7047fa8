#pragma once

#include "base/json/json.h"
#include "brink/placement.h"

// What inspect says of the device.
namespace brink::cli {

Json::Members placement_json(const PlacementReport& report);
void print_placement(const PlacementReport& report, std::span<const std::string> hints);

}  // namespace brink::cli
