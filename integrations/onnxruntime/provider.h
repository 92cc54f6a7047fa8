#pragma once

#include <exception>
#include <mutex>
#include <set>

#include "options.h"

namespace brink::ort {

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* handle, OrtEpGraphSupportInfo* support);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused, OrtNodeComputeInfo** kernels);
  /// Every piece has much the same to say, so each line is logged once.
  void warn(const std::string& line);

  Options options_;
  const OrtLogger* logger_;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::set<std::string> warnings_;
};

}  // namespace brink::ort
