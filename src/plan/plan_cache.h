#pragma once

#include "plan/executable.h"
#include "plan/placement.h"

namespace brink {

/// Plans `graph` for each new set of argument shapes, and keeps the plans that were used last. Each runner keeps its
/// own last few, and finds them without a lock. Where `constants` has a tensor, that argument always has that value.
std::unique_ptr<Executable> make_plan_cache(std::shared_ptr<const Graph> graph, Placement placement,
                                            std::vector<Tensor> constants = {});

}  // namespace brink
