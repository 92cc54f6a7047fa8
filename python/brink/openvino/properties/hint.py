import enum

from brink.openvino.properties._key import Key

enable_cpu_pinning = Key("ENABLE_CPU_PINNING")
enable_hyper_threading = Key("ENABLE_HYPER_THREADING")
execution_mode = Key("EXECUTION_MODE_HINT")
inference_precision = Key("INFERENCE_PRECISION_HINT")
num_requests = Key("PERFORMANCE_HINT_NUM_REQUESTS")
performance_mode = Key("PERFORMANCE_HINT")


class PerformanceMode(enum.Enum):
    LATENCY, THROUGHPUT, CUMULATIVE_THROUGHPUT = range(1, 4)


class ExecutionMode(enum.Enum):
    PERFORMANCE, ACCURACY = range(1, 3)
