"""OpenVINO's device names and configuration keys, in brink's terms."""

import enum
import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import brink

_OLD_KEYS = {
    "CPU_THREADS_NUM": "INFERENCE_NUM_THREADS",
    "CPU_THROUGHPUT_STREAMS": "NUM_STREAMS",
    "GPU_THROUGHPUT_STREAMS": "NUM_STREAMS",
    "TARGET_FALLBACK": "MULTI_DEVICE_PRIORITIES",
}

# These tune OpenVINO's own machinery and change no result. A device of brink's that has one of them is given it.
_WITHOUT_EFFECT = {
    "AFFINITY",
    "ALLOW_AUTO_BATCHING",
    "CACHE_DIR",
    "CPU_BIND_THREAD",
    "ENABLE_CPU_PINNING",
    "ENABLE_HYPER_THREADING",
    "ENABLE_MMAP",
    "EXCLUSIVE_ASYNC_REQUESTS",
    "EXECUTION_MODE_HINT",
    "LOG_LEVEL",
    "MODEL_PRIORITY",
    "SCHEDULING_CORE_TYPE",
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

    return {_OLD_KEYS.get(key.upper(), key.upper()): text(value) for key, value in config.items()}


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
    cores = _count(config, "INFERENCE_NUM_THREADS")
    requests = _requests(config, device, cores or len(os.sched_getaffinity(0)))
    # The helper threads serve one request at a time, and the other requests work alone.
    threads = cores if requests == 1 else max(1, (cores or len(os.sched_getaffinity(0))) - requests + 1)
    counters = config.pop("PERF_COUNT", "NO").upper() in ("YES", "TRUE", "1")

    optional = config.keys() & {*_WITHOUT_EFFECT, "INFERENCE_PRECISION_HINT"}
    # Listing the devices loads the GPU's driver.
    if optional and device.upper() != "CPU":
        chosen = (info for info in brink.available_devices() if info.name in device_names(device))
        optional -= {key.upper() for info in chosen for one in info.settings for key in (one.key, *one.aliases)}
    for key in optional:
        value = config.pop(key)
        if key == "INFERENCE_PRECISION_HINT" and value.lower() not in ("f32", "fp32", "undefined", "dynamic"):
            notice(f"{device} does not take INFERENCE_PRECISION_HINT={value}, and computes in its own precision")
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
