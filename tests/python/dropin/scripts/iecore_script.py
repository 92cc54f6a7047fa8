"""A script in the style of 2021. It is given the paths `xml` and `weights`, and NCHW `images`."""

from openvino.inference_engine import IECore, StatusCode


def classify(xml, weights, images):
    ie = IECore()
    assert "CPU" in ie.available_devices
    assert ie.get_metric("CPU", "FULL_DEVICE_NAME")
    assert ie.get_versions("CPU")["CPU"].build_number
    ie.set_config({"CPU_THREADS_NUM": "1", "CPU_BIND_THREAD": "NO"}, "CPU")
    net = ie.read_network(model=xml, weights=weights)
    assert set(ie.query_network(net, "CPU").values()) == {"CPU"}
    input_blob, out_blob = next(iter(net.input_info)), next(iter(net.outputs))
    _, c, h, w = net.input_info[input_blob].input_data.shape
    net.reshape({input_blob: [len(images), c, h, w]})
    net.input_info[input_blob].precision = "U8"
    net.outputs[out_blob].precision = "FP32"

    exec_net = ie.load_network(network=net, device_name="CPU", num_requests=2)
    assert exec_net.input_info[input_blob].tensor_desc.dims == list(images.shape)
    results = [exec_net.infer({input_blob: images})[out_blob]]

    def on_done(status, request):
        assert status == StatusCode.OK
        results.append(request.output_blobs[out_blob].buffer)

    for _ in range(4):
        assert exec_net.wait(num_requests=1) == StatusCode.OK
        request = exec_net.requests[exec_net.get_idle_request_id()]
        request.input_blobs[input_blob].buffer[:] = images
        request.set_completion_callback(on_done, request)
        request.async_infer()
    assert exec_net.wait() == StatusCode.OK
    assert len(results) == 5
    return results
