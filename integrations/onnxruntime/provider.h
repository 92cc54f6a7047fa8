#pragma once

#include <exception>

#include "api.h"
#include "delegation/session.h"

namespace brink::ort {

constexpr const char* kProviderName = "BrinkExecutionProvider";

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  ~Provider();

 private:
  void claim(const OrtGraph* handle, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused, OrtNodeComputeInfo** kernels);

  std::shared_ptr<delegation::Session> session_;
  const OrtLogger* logger_;
  std::exception_ptr failure_;
};

}  // namespace brink::ort
