#pragma once

#include <cstdint>
#include <functional>

// A program that links this has another operator new, which counts and can be made to fail.
namespace brink::testing {

/// How often any thread calls operator new while `action` runs.
std::int64_t allocations_in(const std::function<void()>& action);

/// Runs `action`, in which operator new throws after `granted` calls, once. False if there were no more than those.
bool with_failing_allocation(std::int64_t granted, const std::function<void()>& action);

/// Runs `action`, in which operator new throws for a block of more than `bytes`.
void with_largest_allocation(std::size_t bytes, const std::function<void()>& action);

}  // namespace brink::testing
