#pragma once

#include <cstdint>
#include <memory>

#include "openvino/core/any.hpp"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace InferenceEngine {

using SizeVector = std::vector<std::size_t>;

using Exception = ov::Exception;
using RequestBusy = ov::Busy;
using InferCancelled = ov::Cancelled;

namespace details {

using InferenceEngineException = Exception;

/// Throws what has been written to a std::ostringstream. Its operator binds less tightly than <<.
struct Thrower {
  [[noreturn]] void operator<<=(std::ostream& text) const {
    throw Exception(static_cast<std::ostringstream&>(text).str());
  }
};

}  // namespace details

enum StatusCode : int {
  OK = 0,
  GENERAL_ERROR = -1,
  NOT_IMPLEMENTED = -2,
  NETWORK_NOT_LOADED = -3,
  PARAMETER_MISMATCH = -4,
  NOT_FOUND = -5,
  OUT_OF_BOUNDS = -6,
  UNEXPECTED = -7,
  REQUEST_BUSY = -8,
  RESULT_NOT_READY = -9,
  NOT_ALLOCATED = -10,
  INFER_NOT_STARTED = -11,
  NETWORK_NOT_READ = -12,
  INFER_CANCELLED = -13,
};

/// The order in memory. Sizes are listed as N, C, D, H, W whatever it is.
enum Layout : std::uint8_t {
  ANY = 0,
  NCHW = 1,
  NHWC = 2,
  NCDHW = 3,
  NDHWC = 4,
  OIHW = 64,
  GOIHW = 65,
  OIDHW = 66,
  GOIDHW = 67,
  SCALAR = 95,
  C = 96,
  CHW = 128,
  HWC = 129,
  HW = 192,
  NC = 193,
  CN = 194,
  BLOCKED = 200,
};

std::ostream& operator<<(std::ostream& out, const Layout& layout);

class Precision {
 public:
  enum ePrecision : std::uint8_t {
    FP32 = 10,
    FP16 = 11,
    BF16 = 12,
    FP64 = 13,
    Q78 = 20,
    I16 = 30,
    U8 = 40,
    BOOL = 41,
    I8 = 50,
    U16 = 60,
    I32 = 70,
    I64 = 72,
    U64 = 73,
    U32 = 74,
    UNSPECIFIED = 255,
  };

  Precision(ePrecision value = UNSPECIFIED) : value_(value) {}
  operator ePrecision() const { return value_; }
  /// UNSPECIFIED if there is none of that name.
  static Precision FromStr(const std::string& name);

  const char* name() const;
  /// In bytes.
  std::size_t size() const;
  bool is_float() const { return value_ >= FP32 && value_ <= FP64; }

 private:
  ePrecision value_;
};

inline std::ostream& operator<<(std::ostream& out, const Precision& precision) { return out << precision.name(); }
inline std::ostream& operator<<(std::ostream& out, Precision::ePrecision value) { return out << Precision(value); }

namespace details {

template <class T>
struct StoredAs {
  using value_type = T;
};

}  // namespace details

template <Precision::ePrecision>
struct PrecisionTrait;
// clang-format off
template <> struct PrecisionTrait<Precision::FP32> : details::StoredAs<float> {};
template <> struct PrecisionTrait<Precision::FP16> : details::StoredAs<std::int16_t> {};
template <> struct PrecisionTrait<Precision::BF16> : details::StoredAs<std::int16_t> {};
template <> struct PrecisionTrait<Precision::FP64> : details::StoredAs<double> {};
template <> struct PrecisionTrait<Precision::Q78> : details::StoredAs<std::uint16_t> {};
template <> struct PrecisionTrait<Precision::I8> : details::StoredAs<std::int8_t> {};
template <> struct PrecisionTrait<Precision::I16> : details::StoredAs<std::int16_t> {};
template <> struct PrecisionTrait<Precision::I32> : details::StoredAs<std::int32_t> {};
template <> struct PrecisionTrait<Precision::I64> : details::StoredAs<std::int64_t> {};
template <> struct PrecisionTrait<Precision::U8> : details::StoredAs<std::uint8_t> {};
template <> struct PrecisionTrait<Precision::U16> : details::StoredAs<std::uint16_t> {};
template <> struct PrecisionTrait<Precision::U32> : details::StoredAs<std::uint32_t> {};
template <> struct PrecisionTrait<Precision::U64> : details::StoredAs<std::uint64_t> {};
template <> struct PrecisionTrait<Precision::BOOL> : details::StoredAs<std::uint8_t> {};
// clang-format on

/// A metric or a configuration value.
class Parameter : public ov::Any {
 public:
  using Any::Any;
  Parameter() = default;
  Parameter(Any value) : Any(std::move(value)) {}

  template <class T, class = std::enable_if_t<!std::is_base_of_v<Any, T>>>
  operator T() const {
    return as<T>();
  }
};

/// The counters of one node. The times are the mean over the request's inferences.
struct InferenceEngineProfileInfo {
  enum LayerStatus { NOT_RUN, OPTIMIZED_OUT, EXECUTED };

  LayerStatus status;
  long long realTime_uSec;
  long long cpu_uSec;
  char exec_type[256] = {};
  char layer_type[256] = {};
  unsigned execution_index;
};

struct Version {
  struct {
    int major;
    int minor;
  } apiVersion;
  const char* buildNumber;
  const char* description;
};

/// Its build number ends with brink's own version.
const Version* GetInferenceEngineVersion() noexcept;

}  // namespace InferenceEngine
// NOLINTEND(google-explicit-constructor)

// The version of OpenVINO whose API this is.
#define IE_VERSION_MAJOR 2021
#define IE_VERSION_MINOR 4
#define IE_VERSION_PATCH 2

#define THROW_IE_EXCEPTION ::InferenceEngine::details::Thrower{} <<= std::ostringstream().flush()
#define IE_THROW() THROW_IE_EXCEPTION
#define IE_ASSERT(condition) \
  if (!(condition)) THROW_IE_EXCEPTION << "the check '" #condition "' failed. "
// Nothing here is deprecated.
#define IE_SUPPRESS_DEPRECATED_START
#define IE_SUPPRESS_DEPRECATED_END
