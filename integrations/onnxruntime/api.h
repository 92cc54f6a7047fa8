#pragma once

#include <onnxruntime_c_api.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "brink/tensor.h"

namespace brink::ort {

/// The oldest that tells a scalar from a tensor of unknown rank. Newer runtimes serve it too.
constexpr std::uint32_t kApiVersion = 24;
static_assert(ORT_API_VERSION >= kApiVersion, "the execution provider needs the headers of ONNX Runtime 1.24 or later");

/// ONNX Runtime's functions. Set once, before anything else here runs.
inline const OrtApi* api = nullptr;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Throws if one of ONNX Runtime's functions failed.
void require(OrtStatus* status);
/// Turns what `work` throws into a status, since no exception may reach ONNX Runtime.
OrtStatus* status_of(const std::function<void()>& work) noexcept;
void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message);

/// The result of a getter that writes it to its last argument.
template <class Result, class Object>
Result get(OrtStatus* (*getter)(Object*, Result*), std::type_identity_t<Object*> object) {
  Result result{};
  require(getter(object, &result));
  return result;
}

/// The list that one function counts and another fills.
template <class Item, class Object>
std::vector<Item> get_list(OrtStatus* (*count)(Object*, size_t*), OrtStatus* (*fill)(Object*, Item*, size_t),
                           std::type_identity_t<Object*> object) {
  std::vector<Item> items(get(count, object));
  if (!items.empty()) require(fill(object, items.data(), items.size()));
  return items;
}

/// Nothing for a type that brink lacks.
std::optional<ElementType> element_type(ONNXTensorElementDataType type);
/// Shares the value's elements, without keeping them alive.
Tensor view_of(const OrtValue* value);

}  // namespace brink::ort
