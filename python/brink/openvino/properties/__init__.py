"""The names of configuration keys."""

from brink.openvino.properties import device, hint, streams
from brink.openvino.properties._key import Key

cache_dir = Key("CACHE_DIR")
enable_mmap = Key("ENABLE_MMAP")
enable_profiling = Key("PERF_COUNT")
execution_devices = Key("EXECUTION_DEVICES")
inference_num_threads = Key("INFERENCE_NUM_THREADS")
model_name = Key("NETWORK_NAME")
num_streams = streams.num
optimal_number_of_infer_requests = Key("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
supported_properties = Key("SUPPORTED_PROPERTIES")

__all__ = ["device", "hint", "streams"]
