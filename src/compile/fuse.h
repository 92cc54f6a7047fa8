#pragma once

#include "compile/device.h"
#include "compile/size_flow.h"

namespace brink {

/// Every node of the graph whose results are not known, alone or in a step with its neighbours, in an order in which
/// the steps can run.
std::vector<Step> fuse(const Graph& graph, const SizeFlow& flow, const Fusion& fusion);

/// Gives a step of several nodes its guards, and the parts that run in its place where one fails.
void add_fallback(Step& step, const Fusion& fusion);

}  // namespace brink
