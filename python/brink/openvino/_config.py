"""OpenVINO's device names and configuration keys, in brink's terms. src/compat/engine/config.cpp does the same."""

import enum
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import brink
from brink import _core

_OTHER_SPELLINGS = {
    "CACHE_PATH": "CACHE_DIR",
    "CPU_THREADS_NUM": "INFERENCE_NUM_THREADS",
    "CPU_THROUGHPUT_STREAMS": "NUM_STREAMS",
    "GPU_THROUGHPUT_STREAMS": "NUM_STREAMS",
    "TARGET_FALLBACK": "MULTI_DEVICE_PRIORITIES",
}

# These tune OpenVINO's own machinery, or allow it shortcuts. A device of brink's that has one of them is given it.
_WITHOUT_EFFECT = {
    "ACTIVATIONS_SCALE_FACTOR",
    "AFFINITY",
    "ALLOW_AUTO_BATCHING",
    "AUTO_BATCH_TIMEOUT",
    "CACHE_DIR",
    "CACHE_MODE",
    "CLDNN_PLUGIN_PRIORITY",
    "CLDNN_PLUGIN_THROTTLE",
    "COMPILATION_NUM_THREADS",
    "CPU_BIND_THREAD",
    "CPU_DENORMALS_OPTIMIZATION",
    "CPU_SPARSE_WEIGHTS_DECOMPRESSION_RATE",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE",
    "ENABLE_CPU_PINNING",
    "ENABLE_CPU_RESERVATION",
    "ENABLE_HYPER_THREADING",
    "ENABLE_MMAP",
    "ENABLE_RUNTIME_FALLBACK",
    "ENABLE_STARTUP_FALLBACK",
    "ENABLE_TENSOR_PARALLEL",
    "ENABLE_WEIGHTLESS",
    "EXCLUSIVE_ASYNC_REQUESTS",
    "EXECUTION_MODE_HINT",
    "FORCE_TBB_TERMINATE",
    "GPU_DISABLE_WINOGRAD_CONVOLUTION",
    "GPU_ENABLE_LOOP_UNROLLING",
    "GPU_HOST_TASK_PRIORITY",
    "GPU_PLUGIN_PRIORITY",
    "GPU_PLUGIN_THROTTLE",
    "GPU_QUEUE_PRIORITY",
    "GPU_QUEUE_THROTTLE",
    "KEY_CACHE_GROUP_SIZE",
    "LOG_LEVEL",
    "MODEL_DISTRIBUTION_POLICY",
    "MODEL_PRIORITY",
    "SCHEDULE_POLICY",
    "SCHEDULING_CORE_TYPE",
    "TBB_PARTITIONER",
    "VALUE_CACHE_GROUP_SIZE",
    "WEIGHTS_PATH",
    "WORKLOAD_TYPE",
}

# These ask for a type to compute or to keep values in.
_PRECISION_KEYS = {
    "ENFORCE_BF16",
    "INFERENCE_PRECISION_HINT",
    "KEY_CACHE_PRECISION",
    "KV_CACHE_PRECISION",
    "VALUE_CACHE_PRECISION",
}


class Choice(NamedTuple):
    """What a device name and a configuration come to."""

    device: str
    options: brink.CompileOptions
    requests: int
    """How many requests keep the device busy."""


def notice(text: str) -> None:
    warnings.warn(text, brink.Notice, stacklevel=3)


def as_text(config: Mapping[Any, Any]) -> dict[str, str]:
    """The keys in today's spelling, and the values as in a configuration file."""

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "YES" if value else "NO"
        return value.name if isinstance(value, enum.Enum) else str(value)

    return {_OTHER_SPELLINGS.get(key.upper(), key.upper()): text(value) for key, value in config.items()}


def device_names(device: str) -> list[str]:
    """The devices that a name such as "HETERO:GPU.1,CPU" lists."""
    return [name.strip().partition(".")[0] for name in device.upper().split(":")[-1].split(",")]


def _device(name: str, priorities: str) -> str:
    kind, _, listed = name.strip().upper().partition(":")
    listed = listed or priorities
    if kind == "HETERO":
        return f"HETERO:{listed}"
    if kind not in ("", "AUTO", "MULTI", "BATCH"):
        return name
    known = [device.name for device in brink.available_devices()]
    # A list may give each device a number of requests, as "GPU(2)", or rule one out, as "-CPU".
    wanted = [one.partition("(")[0].strip() for one in listed.split(",") if one.strip()[:1] not in ("", "-")]
    chosen = next((one for one in wanted if device_names(one)[0] in known), wanted[0] if wanted else "CPU")
    if kind in ("MULTI", "BATCH"):
        notice(f"brink has no {kind} device, and runs every request on {chosen}")
    return chosen


def _count(config: dict[str, str], key: str) -> int:
    """0 leaves the choice to brink."""
    text = config.pop(key, "0")
    if not text.isdigit():
        raise brink.InvalidArgumentError(f"{key} must be a whole number, not {text!r}")
    return int(text)


def _requests(config: dict[str, str], device: str, cores: int) -> int:
    wants_throughput = config.pop("PERFORMANCE_HINT", "").upper().endswith("THROUGHPUT")
    if config.get("NUM_STREAMS", "").upper().endswith(("AUTO", "NUMA", "-1", "-2")):
        wants_throughput = bool(config.pop("NUM_STREAMS"))
    best = 2 if "GPU" in device_names(device) else cores
    requests = _count(config, "NUM_STREAMS") or (best if wants_throughput else 1)
    return min(requests, _count(config, "PERFORMANCE_HINT_NUM_REQUESTS") or requests)


def choose(name: str, given: Mapping[str, str]) -> Choice:
    config = dict(given)
    device = _device(name, config.pop("MULTI_DEVICE_PRIORITIES", ""))
    asked = _count(config, "INFERENCE_NUM_THREADS")
    cores = asked or _core.usable_cores()
    requests = _requests(config, device, cores)
    # The helper threads serve one request at a time, and the other requests work alone.
    threads = asked if requests == 1 else max(1, cores - requests + 1)
    counters = config.pop("PERF_COUNT", "NO").upper() in ("YES", "TRUE", "1")

    optional = config.keys() & (_WITHOUT_EFFECT | _PRECISION_KEYS)
    # Listing the devices loads the GPU's driver.
    if optional and device.upper() != "CPU":
        chosen = (info for info in brink.available_devices() if info.name in device_names(device))
        optional -= {key.upper() for info in chosen for one in info.settings for key in (one.key, *one.aliases)}
    for key in sorted(optional):
        value = config.pop(key)
        if key in _PRECISION_KEYS and value.lower() not in ("f32", "fp32", "undefined", "dynamic", "no"):
            notice(f"{device} does not take {key}={value}, and computes in its own precision")
    settings = {key: value for key, value in config.items() if value}
    return Choice(device, {"threads": threads, "counters": counters, "settings": settings}, requests)


def look_up(properties: Mapping[str, Any], key: str) -> Any:
    """A property, in the type that OpenVINO gives it."""
    [name] = as_text({key: ""})
    if name == "SUPPORTED_PROPERTIES":
        return dict.fromkeys([name, *properties], "RO")
    if name in ("SUPPORTED_METRICS", "SUPPORTED_CONFIG_KEYS"):
        return list(properties)
    if name not in properties:
        raise brink.UnsupportedError(f"brink has no property {key}: it has {', '.join(properties)}")
    value = properties[name]
    if isinstance(value, str) and name != "NETWORK_NAME":
        return int(value) if value.isdigit() else {"YES": True, "NO": False}.get(value, value)
    return value
