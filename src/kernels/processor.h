#pragma once

#include <cstdint>
#include <string>

namespace brink::kernels {

/// What the system says of the processor. A size that it does not know is 0.
struct Processor {
  std::string name = "processor";
  /// That of one of its fastest cores.
  std::int64_t level2_bytes = 0;
  /// Of all cores together.
  std::int64_t level3_bytes = 0;
};

/// The first call reads files under /proc and /sys.
const Processor& processor();

}  // namespace brink::kernels
