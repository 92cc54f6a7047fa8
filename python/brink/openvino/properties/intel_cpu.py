from brink.openvino.properties._key import Key

denormals_optimization = Key("CPU_DENORMALS_OPTIMIZATION")
sparse_weights_decompression_rate = Key("CPU_SPARSE_WEIGHTS_DECOMPRESSION_RATE")
