#pragma once

#include "execute/gpu/drivers/driver.h"

namespace brink::gpu {

/// Every device of every driver, the best first: usable ones, and among them GPUs with memory of their own, other GPUs,
/// and the rest. Throws Unsupported, with what to install, if there is none.
const std::vector<Hardware>& all_hardware();

/// The one that `choice` names by its place in all_hardware() or by a part of its name; without a choice, the best.
const Hardware& choose_hardware(const std::optional<std::string>& choice);

/// Its name and driver, and what it is if not a GPU.
std::string describe(const Hardware& hardware);

}  // namespace brink::gpu
