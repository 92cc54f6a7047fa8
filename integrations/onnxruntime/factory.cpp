// What ONNX Runtime looks for in the library.
#include "base/remedies.h"
#include "brink/version.h"
#include "provider.h"

namespace brink::ort {
namespace {

/// Every tensor that crosses is in the host's memory, whichever device runs, so the provider goes with the processor.
void offer_processor(OrtEpFactory* factory, std::span<const OrtHardwareDevice* const> hardware, OrtEpDevice** offered,
                     size_t capacity, size_t& count) {
  count = 0;
  for (const OrtHardwareDevice* device : hardware) {
    if (capacity == 0 || api->HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    require(api->GetEpApi()->CreateEpDevice(factory, device, nullptr, nullptr, offered));
    count = 1;
    return;
  }
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "brink"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept {
    static const std::string text(version());
    return text.c_str();
  };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                                   OrtEpDevice** offered, size_t capacity, size_t* count) noexcept {
    return status_of([&] { offer_processor(self, {hardware, hardware_count}, offered, capacity, *count); });
  };
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                        const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
    return status_of([&] { *provider = new Provider(session, logger); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };

  // It has no memory or streams of its own.
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace brink::ort

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*registration*/,
                                                                       const OrtApiBase* base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t capacity,
                                                                       size_t* count) {
  using brink::ort::api;
  brink::set_front_end(brink::FrontEnd::onnxruntime_provider);
  api = base->GetApi(brink::ort::kApiVersion);
  if (api == nullptr) return base->GetApi(1)->CreateStatus(ORT_FAIL, "brink needs ONNX Runtime 1.24 or later");
  if (capacity == 0) return api->CreateStatus(ORT_INVALID_ARGUMENT, "there is no room for brink's provider");
  return brink::ort::status_of([&] {
    factories[0] = new OrtEpFactory(brink::ort::make_factory());
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}
