#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>

#include "abi.h"
#include "base/integers.h"
#include "brink/element_type.h"

namespace brink::litert {

using OwnedInts = std::unique_ptr<abi::IntArray, decltype(&std::free)>;

/// In the memory that LiteRT expects.
OwnedInts int_array(std::span<const int64_t> items);
Ints shape_of(const abi::Tensor& tensor);
/// Nothing for a type that brink lacks.
std::optional<ElementType> element_type(const abi::Tensor& tensor);

/// Throws if one of LiteRT's functions failed.
void require(abi::Status status, std::string_view action);
/// Reports what `work` throws, since no exception may reach LiteRT.
abi::Status status_of(abi::Context* context, const std::function<void()>& work) noexcept;
/// A delegate has no log, so this goes to the standard error.
void print(const std::string& line);

}  // namespace brink::litert
