#pragma once

#include "openvino/core/namespaces.hpp"

namespace InferenceEngine {

namespace PluginConfigParams {

inline constexpr auto YES = "YES";
inline constexpr auto NO = "NO";

inline constexpr auto KEY_CACHE_DIR = "CACHE_DIR";
inline constexpr auto KEY_CONFIG_FILE = "CONFIG_FILE";
inline constexpr auto KEY_CPU_BIND_THREAD = "CPU_BIND_THREAD";
inline constexpr auto NUMA = "NUMA";
inline constexpr auto KEY_CPU_THREADS_NUM = "CPU_THREADS_NUM";
inline constexpr auto KEY_CPU_THROUGHPUT_STREAMS = "CPU_THROUGHPUT_STREAMS";
inline constexpr auto CPU_THROUGHPUT_AUTO = "CPU_THROUGHPUT_AUTO";
inline constexpr auto CPU_THROUGHPUT_NUMA = "CPU_THROUGHPUT_NUMA";
inline constexpr auto KEY_ENFORCE_BF16 = "ENFORCE_BF16";
inline constexpr auto KEY_EXCLUSIVE_ASYNC_REQUESTS = "EXCLUSIVE_ASYNC_REQUESTS";
inline constexpr auto KEY_GPU_THROUGHPUT_STREAMS = "GPU_THROUGHPUT_STREAMS";
inline constexpr auto GPU_THROUGHPUT_AUTO = "GPU_THROUGHPUT_AUTO";
inline constexpr auto KEY_LOG_LEVEL = "LOG_LEVEL";
inline constexpr auto LOG_NONE = "LOG_NONE";
inline constexpr auto LOG_ERROR = "LOG_ERROR";
inline constexpr auto LOG_WARNING = "LOG_WARNING";
inline constexpr auto LOG_INFO = "LOG_INFO";
inline constexpr auto LOG_DEBUG = "LOG_DEBUG";
inline constexpr auto KEY_PERF_COUNT = "PERF_COUNT";

}  // namespace PluginConfigParams

namespace CLDNNConfigParams {

inline constexpr auto KEY_CLDNN_PLUGIN_PRIORITY = "CLDNN_PLUGIN_PRIORITY";
inline constexpr auto KEY_CLDNN_PLUGIN_THROTTLE = "CLDNN_PLUGIN_THROTTLE";

}  // namespace CLDNNConfigParams

namespace GPUConfigParams {

inline constexpr auto KEY_GPU_PLUGIN_PRIORITY = "GPU_PLUGIN_PRIORITY";
inline constexpr auto KEY_GPU_PLUGIN_THROTTLE = "GPU_PLUGIN_THROTTLE";

}  // namespace GPUConfigParams

namespace Metrics {

inline constexpr auto METRIC_AVAILABLE_DEVICES = "AVAILABLE_DEVICES";
inline constexpr auto METRIC_FULL_DEVICE_NAME = "FULL_DEVICE_NAME";
inline constexpr auto METRIC_NETWORK_NAME = "NETWORK_NAME";
inline constexpr auto METRIC_OPTIMAL_NUMBER_OF_INFER_REQUESTS = "OPTIMAL_NUMBER_OF_INFER_REQUESTS";
inline constexpr auto METRIC_SUPPORTED_CONFIG_KEYS = "SUPPORTED_CONFIG_KEYS";
inline constexpr auto METRIC_SUPPORTED_METRICS = "SUPPORTED_METRICS";

}  // namespace Metrics
}  // namespace InferenceEngine

#define CONFIG_KEY(name) InferenceEngine::PluginConfigParams::KEY_##name
#define CONFIG_VALUE(name) InferenceEngine::PluginConfigParams::name
#define CLDNN_CONFIG_KEY(name) InferenceEngine::CLDNNConfigParams::KEY_CLDNN_##name
#define GPU_CONFIG_KEY(name) InferenceEngine::GPUConfigParams::KEY_GPU_##name
#define METRIC_KEY(name) InferenceEngine::Metrics::METRIC_##name
#define EXEC_NETWORK_METRIC_KEY(name) METRIC_KEY(name)
