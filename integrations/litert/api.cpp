#include "api.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/errors.h"
#include "layout.h"

namespace brink::litert {

OwnedInts int_array(std::span<const int64_t> items) {
  OwnedInts array(static_cast<abi::IntArray*>(std::malloc((1 + items.size()) * sizeof(int))), &std::free);
  if (!array) throw std::bad_alloc();
  array->size = static_cast<int>(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    if (!std::in_range<int>(items[i])) throw Unsupported("LiteRT cannot hold a size of {}", items[i]);
    array->items()[i] = static_cast<int>(items[i]);
  }
  return array;
}

Ints shape_of(const abi::Tensor& tensor) { return {tensor.dims->items().begin(), tensor.dims->items().end()}; }

std::optional<ElementType> element_type(const abi::Tensor& tensor) {
  using enum ElementType;
  // TfLiteType, whose numbers are not those of the file.
  static constexpr std::pair<int, ElementType> kTypes[] = {{1, f32},  {2, i32},  {3, u8},   {4, i64},  {6, boolean},
                                                           {7, i16},  {9, i8},   {10, f16}, {11, f64}, {13, u64},
                                                           {16, u32}, {17, u16}, {19, bf16}};
  const auto* const found = std::ranges::find(kTypes, tensor.type, &std::pair<int, ElementType>::first);
  return found == std::end(kTypes) ? std::nullopt : std::optional(found->second);
}

void require(abi::Status status, std::string_view action) {
  if (status != abi::Status::ok) throw InvalidArgument("LiteRT failed to {}", action);
}

abi::Status status_of(abi::Context* context, const std::function<void()>& work) noexcept {
  try {
    work();
    return abi::Status::ok;
  } catch (const std::exception& error) {
    if (has_known_functions(*context)) {
      context->report_error(context, "brink: %s\n", error.what());
    } else {
      print(error.what());
    }
    return abi::Status::error;
  }
}

void print(const std::string& line) { std::fprintf(stderr, "brink: %s\n", line.c_str()); }

}  // namespace brink::litert
