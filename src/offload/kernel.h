#pragma once

#include "formats/common/offload/offload_node.h"
#include "offload/framework_process.h"

namespace brink::offload {

/// Runs the piece in `process`, and asks that for the types of its outputs.
std::shared_ptr<const ops::HostKernel> make_kernel(const formats::OffloadNode& piece,
                                                   std::shared_ptr<FrameworkProcess> process);

}  // namespace brink::offload
