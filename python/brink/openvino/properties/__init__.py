"""The names of configuration keys."""

import enum

from brink.openvino.properties import device, hint, intel_cpu, log, streams
from brink.openvino.properties._key import Key

auto_batch_timeout = Key("AUTO_BATCH_TIMEOUT")
available_devices = Key("AVAILABLE_DEVICES")
cache_dir = Key("CACHE_DIR")
cache_mode = Key("CACHE_MODE")
compilation_num_threads = Key("COMPILATION_NUM_THREADS")
enable_mmap = Key("ENABLE_MMAP")
enable_profiling = Key("PERF_COUNT")
enable_weightless = Key("ENABLE_WEIGHTLESS")
execution_devices = Key("EXECUTION_DEVICES")
force_tbb_terminate = Key("FORCE_TBB_TERMINATE")
inference_num_threads = Key("INFERENCE_NUM_THREADS")
key_cache_group_size = Key("KEY_CACHE_GROUP_SIZE")
key_cache_precision = Key("KEY_CACHE_PRECISION")
model_name = Key("NETWORK_NAME")
num_streams = streams.num
optimal_number_of_infer_requests = Key("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
supported_properties = Key("SUPPORTED_PROPERTIES")
value_cache_group_size = Key("VALUE_CACHE_GROUP_SIZE")
value_cache_precision = Key("VALUE_CACHE_PRECISION")
weights_path = Key("WEIGHTS_PATH")
workload_type = Key("WORKLOAD_TYPE")


class CacheMode(enum.Enum):
    OPTIMIZE_SIZE, OPTIMIZE_SPEED = range(2)


class WorkloadType(enum.Enum):
    DEFAULT, EFFICIENT = range(2)


__all__ = ["device", "hint", "intel_cpu", "log", "streams"]
