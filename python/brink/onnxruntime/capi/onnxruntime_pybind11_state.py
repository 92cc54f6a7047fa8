"""ONNX Runtime's exceptions, as the classes that brink raises in their place."""

import brink

# ONNX Runtime raises these for faults of every kind, so they catch all of brink's.
Fail = RuntimeException = EPFail = EngineError = brink.Error
InvalidArgument = brink.InvalidArgumentError
InvalidGraph = InvalidProtobuf = NoModel = brink.InvalidModelError
NoSuchFile = brink.FileError
NotImplemented = brink.UnsupportedError
