"""CLBlast's matrix product, through its C interface and the OpenCL loader."""

import ctypes
import time
from ctypes import POINTER, byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from benchmarks.measure import Timing, time_calls
from benchmarks.network import Array

_ALL_DEVICES = c_uint64(0xFFFFFFFF)
_DEVICE_NAME = 0x102B
_COPY_HOST_MEMORY = c_uint64(1 << 5)
_ROW_MAJOR = 101
_NOT_TRANSPOSED = 111


class OpenClError(Exception):
    """A call failed, or the device is not there."""


def _check(status: int, call: str) -> None:
    if status != 0:
        raise OpenClError(f"{call} failed with status {status}")


def _listed(query: Any, *arguments: Any) -> list[c_void_p]:
    ids, count = (c_void_p * 64)(), c_uint()
    found = query(*arguments, len(ids), ids, byref(count)) == 0
    return [c_void_p(ids[index]) for index in range(count.value if found else 0)]


class Clblast:
    NAME = "CLBlast"

    def __init__(self, description: str) -> None:
        """Opens the OpenCL device whose name is part of `description`."""
        self._cl = ctypes.CDLL("libOpenCL.so.1")
        self._blas = ctypes.CDLL("libclblast.so.1")
        matrix: list[Any] = [c_void_p, c_size_t, c_size_t]
        problem: list[Any] = [*[c_int] * 3, *[c_size_t] * 3, c_float, *matrix, *matrix, c_float, *matrix]
        self._blas.CLBlastSgemm.argtypes = [*problem, POINTER(c_void_p), c_void_p]
        device = self._find(description)
        self._context = self._create("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._create("clCreateCommandQueue", self._context, device, c_uint64(0))
        self._buffers: list[c_void_p] = []
        self._sizes = (0, 0, 0)

    def _find(self, description: str) -> c_void_p:
        for platform in _listed(self._cl.clGetPlatformIDs):
            for device in _listed(self._cl.clGetDeviceIDs, platform, _ALL_DEVICES):
                name = ctypes.create_string_buffer(1024)
                self._cl.clGetDeviceInfo(device, _DEVICE_NAME, c_size_t(len(name)), name, None)
                if f"{name.value.decode().strip()} (" in description:
                    return device
        raise OpenClError(f"no OpenCL device matches '{description}'")

    def _create(self, call: str, *arguments: Any) -> c_void_p:
        function, status = getattr(self._cl, call), c_int()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        _check(status.value, call)
        return c_void_p(handle)

    def load(self, a: Array, b: Array) -> Array:
        """Puts two matrices on the device, and returns their product."""
        for buffer in self._buffers:
            self._cl.clReleaseMemObject(buffer)
        result = np.zeros((len(a), b.shape[1]), np.float32)
        self._sizes = (*result.shape, len(b))
        self._buffers = [
            self._create("clCreateBuffer", self._context, _COPY_HOST_MEMORY, c_size_t(x.nbytes), x.ctypes)
            for x in (a, b, result)
        ]
        self._multiply()
        span = c_size_t(0), c_size_t(result.nbytes)
        status = self._cl.clEnqueueReadBuffer(self._queue, self._buffers[2], 1, *span, result.ctypes, 0, None, None)
        _check(status, "clEnqueueReadBuffer")
        return result

    def _multiply(self) -> float:
        rows, columns, terms = self._sizes
        a, b, c = ((buffer, 0, step) for buffer, step in zip(self._buffers, (terms, columns, columns), strict=True))
        layout = _ROW_MAJOR, _NOT_TRANSPOSED, _NOT_TRANSPOSED
        start = time.perf_counter()
        status = self._blas.CLBlastSgemm(*layout, rows, columns, terms, 1, *a, *b, 0, *c, byref(self._queue), None)
        _check(status, "CLBlastSgemm")
        _check(self._cl.clFinish(self._queue), "clFinish")
        return (time.perf_counter() - start) * 1e3

    def time(self, seconds: float) -> Timing:
        return time_calls(self._multiply, seconds)
