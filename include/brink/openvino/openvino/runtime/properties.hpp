#pragma once

#include "openvino/core/any.hpp"
#include "openvino/core/type/element_type.hpp"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace ov {

/// A configuration key. Calling it with a value gives an entry for an AnyMap.
template <class T>
class Property {
 public:
  using value_type = T;

  constexpr explicit Property(const char* key) : key_(key) {}
  constexpr const char* name() const { return key_; }
  template <class Value>
  std::pair<std::string, Any> operator()(const Value& value) const {
    return {key_, T(value)};
  }

 private:
  const char* key_;
};

class PropertyName : public std::string {
 public:
  PropertyName(const std::string& name, bool is_mutable = true) : std::string(name), is_mutable_(is_mutable) {}
  bool is_mutable() const { return is_mutable_; }

 private:
  bool is_mutable_;
};

template <class T>
bool operator==(const std::string& name, const Property<T>& key) {
  return name == key.name();
}
template <class T>
bool operator!=(const std::string& name, const Property<T>& key) {
  return name != key.name();
}

namespace detail {

template <class Enum>
std::ostream& print_enumerator(std::ostream& out, Enum value, std::initializer_list<const char*> names) {
  const auto index = static_cast<std::size_t>(value);
  return out << (index < names.size() ? names.begin()[index] : "");
}

}  // namespace detail

namespace streams {

struct Num {
  constexpr Num(std::int32_t count = -1) : num(count) {}
  explicit Num(const std::string& text)
      : num(text == "AUTO"   ? -1
            : text == "NUMA" ? -2
                             : detail::from_text<int>(text)) {}
  constexpr operator std::int32_t() const { return num; }

  std::int32_t num;
};

inline constexpr Num AUTO = -1, NUMA = -2;
inline std::ostream& operator<<(std::ostream& out, const Num& count) {
  return count == AUTO ? out << "AUTO" : count == NUMA ? out << "NUMA" : out << count.num;
}

inline constexpr Property<Num> num{"NUM_STREAMS"};

}  // namespace streams

namespace hint {

enum class PerformanceMode { LATENCY, THROUGHPUT, CUMULATIVE_THROUGHPUT };
enum class ExecutionMode { PERFORMANCE, ACCURACY };
enum class Priority { LOW, MEDIUM, HIGH, DEFAULT = MEDIUM };
enum class SchedulingCoreType { ANY_CORE, PCORE_ONLY, ECORE_ONLY };

inline std::ostream& operator<<(std::ostream& out, PerformanceMode mode) {
  return detail::print_enumerator(out, mode, {"LATENCY", "THROUGHPUT", "CUMULATIVE_THROUGHPUT"});
}
inline std::ostream& operator<<(std::ostream& out, ExecutionMode mode) {
  return detail::print_enumerator(out, mode, {"PERFORMANCE", "ACCURACY"});
}
inline std::ostream& operator<<(std::ostream& out, Priority priority) {
  return detail::print_enumerator(out, priority, {"LOW", "MEDIUM", "HIGH"});
}
inline std::ostream& operator<<(std::ostream& out, SchedulingCoreType type) {
  return detail::print_enumerator(out, type, {"ANY_CORE", "PCORE_ONLY", "ECORE_ONLY"});
}

inline constexpr Property<bool> allow_auto_batching{"ALLOW_AUTO_BATCHING"};
inline constexpr Property<std::uint64_t> dynamic_quantization_group_size{"DYNAMIC_QUANTIZATION_GROUP_SIZE"};
inline constexpr Property<bool> enable_cpu_pinning{"ENABLE_CPU_PINNING"};
inline constexpr Property<bool> enable_cpu_reservation{"ENABLE_CPU_RESERVATION"};
inline constexpr Property<bool> enable_hyper_threading{"ENABLE_HYPER_THREADING"};
inline constexpr Property<ExecutionMode> execution_mode{"EXECUTION_MODE_HINT"};
inline constexpr Property<element::Type> inference_precision{"INFERENCE_PRECISION_HINT"};
inline constexpr Property<element::Type> kv_cache_precision{"KV_CACHE_PRECISION"};
inline constexpr Property<Priority> model_priority{"MODEL_PRIORITY"};
inline constexpr Property<std::uint32_t> num_requests{"PERFORMANCE_HINT_NUM_REQUESTS"};
inline constexpr Property<PerformanceMode> performance_mode{"PERFORMANCE_HINT"};
inline constexpr Property<SchedulingCoreType> scheduling_core_type{"SCHEDULING_CORE_TYPE"};

}  // namespace hint

namespace log {

enum class Level { NO, ERR, WARNING, INFO, DEBUG, TRACE };

inline std::ostream& operator<<(std::ostream& out, Level level) {
  return detail::print_enumerator(out, level,
                                  {"LOG_NONE", "LOG_ERROR", "LOG_WARNING", "LOG_INFO", "LOG_DEBUG", "LOG_TRACE"});
}

inline constexpr Property<Level> level{"LOG_LEVEL"};

}  // namespace log

namespace device {

struct Priorities : Property<std::string> {
  using Property::Property;
  template <class... Others>
  std::pair<std::string, Any> operator()(std::string first, const Others&... others) const {
    ((first += ',', first += others), ...);
    return {name(), first};
  }
};

inline constexpr Property<std::string> full_name{"FULL_DEVICE_NAME"};
inline constexpr Priorities priorities{"MULTI_DEVICE_PRIORITIES"};

}  // namespace device

inline constexpr Property<std::vector<std::string>> available_devices{"AVAILABLE_DEVICES"};
inline constexpr Property<std::string> cache_dir{"CACHE_DIR"};
inline constexpr Property<std::int32_t> compilation_num_threads{"COMPILATION_NUM_THREADS"};
inline constexpr Property<bool> enable_mmap{"ENABLE_MMAP"};
inline constexpr Property<bool> enable_profiling{"PERF_COUNT"};
inline constexpr Property<std::vector<std::string>> execution_devices{"EXECUTION_DEVICES"};
inline constexpr Property<std::int32_t> inference_num_threads{"INFERENCE_NUM_THREADS"};
inline constexpr Property<std::string> model_name{"NETWORK_NAME"};
inline constexpr Property<streams::Num> num_streams = streams::num;
inline constexpr Property<std::uint32_t> optimal_number_of_infer_requests{"OPTIMAL_NUMBER_OF_INFER_REQUESTS"};
inline constexpr Property<std::vector<PropertyName>> supported_properties{"SUPPORTED_PROPERTIES"};

}  // namespace ov
// NOLINTEND(google-explicit-constructor)
