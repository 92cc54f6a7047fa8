#include "api.h"

#include "base/errors.h"

namespace brink::ort {
namespace {

OrtErrorCode code_of(Error::Kind kind) {
  if (kind == Error::Kind::invalid_argument) return ORT_INVALID_ARGUMENT;
  // Not ORT_EP_FAIL, which ONNX Runtime's Python package answers by quietly running the model without the provider.
  return kind == Error::Kind::unsupported ? ORT_NOT_IMPLEMENTED : ORT_FAIL;
}

}  // namespace

void require(OrtStatus* status) {
  const Owned<OrtStatus> failure(status, api->ReleaseStatus);
  if (failure) throw InternalError("ONNX Runtime: {}", api->GetErrorMessage(status));
}

OrtStatus* status_of(const std::function<void()>& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return api->CreateStatus(code_of(error.kind()), error.what());
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}

void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  require(api->Logger_LogMessage(logger, level, message.c_str(), "brink", 0, "provider"));
}

std::optional<ElementType> element_type(ONNXTensorElementDataType type) {
  using enum ElementType;
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return f32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return f64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
      return f16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
      return bf16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8:
      return i8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16:
      return i16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:
      return i32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return i64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
      return u8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16:
      return u16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32:
      return u32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64:
      return u64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
      return boolean;
    default:
      return std::nullopt;
  }
}

Tensor view_of(const OrtValue* value) {
  const Owned<OrtTensorTypeAndShapeInfo> info(get(api->GetTensorTypeAndShape, value),
                                              api->ReleaseTensorTypeAndShapeInfo);
  const auto code = get(api->GetTensorElementType, info.get());
  const auto type = element_type(code);
  if (!type) throw Unsupported("brink lacks the element type {} of ONNX", static_cast<int>(code));
  std::vector<int64_t> shape = get_list(api->GetDimensionsCount, api->GetDimensions, info.get());
  if (get(api->GetTensorShapeElementCount, info.get()) == 0) return {*type, std::move(shape)};
  return Tensor::wrap(*type, std::move(shape), get(api->GetTensorData, value));
}

}  // namespace brink::ort
