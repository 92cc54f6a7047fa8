#pragma once

#include "brink/model.h"

namespace brink {

/// Throws Unsupported, with every node that brink cannot run on any device and the hints for them, if there is one.
void refuse_unsupported(const Model& model);

}  // namespace brink
