#pragma once

#include <cstdint>
#include <functional>

namespace brink::testing {

/// How often any thread calls operator new while `action` runs.
std::int64_t allocations_in(const std::function<void()>& action);

}  // namespace brink::testing
