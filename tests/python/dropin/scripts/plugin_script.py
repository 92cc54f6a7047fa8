"""A script in the style of 2018. It is given the paths `xml` and `weights`, and NCHW `images`."""

from openvino.inference_engine import IENetwork, IEPlugin


def classify(xml, weights, images):
    plugin = IEPlugin(device="CPU", plugin_dirs=None)
    plugin.add_cpu_extension("/opt/intel/inference_engine/lib/libcpu_extension_avx2.so")
    plugin.set_config({"PERF_COUNT": "YES", "CPU_THREADS_NUM": "1"})
    net = IENetwork(model=xml, weights=weights)
    supported = plugin.get_supported_layers(net)
    assert [layer for layer in net.layers if layer not in supported] == []
    input_blob, out_blob = next(iter(net.inputs)), next(iter(net.outputs))
    net.batch_size = len(images)
    n, c, h, w = net.inputs[input_blob].shape
    assert (n, c, h, w) == images.shape
    assert (net.inputs[input_blob].layout, net.inputs[input_blob].precision) == ("NCHW", "FP32")

    exec_net = plugin.load(network=net, num_requests=2)
    at_once = exec_net.infer(inputs={input_blob: images})[out_blob]
    assert list(at_once.shape) == net.outputs[out_blob].shape
    counts = exec_net.requests[0].get_perf_counts()
    assert sum(stats["real_time"] >= 0 for stats in counts.values() if stats["status"] == "EXECUTED") > 0

    assert exec_net.requests[1].wait(0) == -11
    exec_net.start_async(request_id=1, inputs={input_blob: images})
    assert exec_net.requests[1].wait(-1) == 0
    return [at_once, exec_net.requests[1].outputs[out_blob]]
