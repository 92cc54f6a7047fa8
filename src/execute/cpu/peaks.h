#pragma once

#include <optional>
#include "brink/element_type.h"
#include "execute/cpu/traits.h"

// The limits of the processor, on all of the machine's threads and with its instruction set.
namespace brink::cpu {

/// Operations a second. Nothing for a precision that it has no such loop for.
std::optional<double> measure_arithmetic(Machine& machine, ElementType precision);
/// Bytes a second, when reading more than the caches hold.
double measure_bandwidth(Machine& machine);

}  // namespace brink::cpu
