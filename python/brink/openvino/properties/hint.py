import enum

from brink.openvino.properties._key import Key

activations_scale_factor = Key("ACTIVATIONS_SCALE_FACTOR")
allow_auto_batching = Key("ALLOW_AUTO_BATCHING")
dynamic_quantization_group_size = Key("DYNAMIC_QUANTIZATION_GROUP_SIZE")
enable_cpu_pinning = Key("ENABLE_CPU_PINNING")
enable_cpu_reservation = Key("ENABLE_CPU_RESERVATION")
enable_hyper_threading = Key("ENABLE_HYPER_THREADING")
execution_mode = Key("EXECUTION_MODE_HINT")
inference_precision = Key("INFERENCE_PRECISION_HINT")
kv_cache_precision = Key("KV_CACHE_PRECISION")
model_distribution_policy = Key("MODEL_DISTRIBUTION_POLICY")
model_priority = Key("MODEL_PRIORITY")
num_requests = Key("PERFORMANCE_HINT_NUM_REQUESTS")
performance_mode = Key("PERFORMANCE_HINT")
scheduling_core_type = Key("SCHEDULING_CORE_TYPE")


class PerformanceMode(enum.Enum):
    LATENCY, THROUGHPUT, CUMULATIVE_THROUGHPUT = range(1, 4)


class ExecutionMode(enum.Enum):
    PERFORMANCE, ACCURACY = range(1, 3)


class ModelDistributionPolicy(enum.Enum):
    TENSOR_PARALLEL, PIPELINE_PARALLEL = range(2)


class Priority(enum.Enum):
    LOW, MEDIUM, HIGH = range(3)
    DEFAULT = MEDIUM


class SchedulingCoreType(enum.Enum):
    ANY_CORE, PCORE_ONLY, ECORE_ONLY = range(3)
