"""install() puts this folder on sys.path, which multiprocessing hands on to the processes that it starts."""

import sys

import brink.onnxruntime

sys.modules[__name__] = brink.onnxruntime
