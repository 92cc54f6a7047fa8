from quantize_models import by_name, calibration, convnet, one_conv, quantize


def conversions(report):
    return [(row["tensor"], row["from"], row["type"]) for row in report["conversions"]]


def test_a_float_model_on_the_processor_takes_one_line(brink):
    model = convnet(brink.folder, batch=1)
    assert "each layer has its declared type, and nothing is converted" in brink("inspect", model, "-d", "CPU").stdout
    report = brink.json("inspect", model, "-d", "CPU")
    assert (report["has_run"], report["samples"], report["conversions"]) == (True, 0, [])
    assert by_name(report)["stem"]["origins"] == ["stem", "relu"]
    assert "layers" not in brink.json("inspect", model)


def test_an_fp16_device_shows_its_type_and_its_boundaries(brink):
    (brink.folder / "affinity.txt").write_text("head CPU\n")
    flags = ["-d", "HETERO:VPU_SIM,CPU", "--affinity", "affinity.txt", "--samples", calibration(brink)[1]]
    report = brink.json("inspect", convnet(brink.folder, batch=1), *flags)
    stem, head = by_name(report)["stem"], by_name(report)["head"]
    assert [stem[key] for key in ("device", "declared", "precision", "type")] == ["VPU_SIM", "f32", "f16", "f16"]
    assert [head[key] for key in ("device", "precision", "type")] == ["CPU", "f32", "f32"]
    assert 55 < stem["snr_db"] < 80
    assert conversions(report) == [
        ("x", "f32", "f16"),
        ("peaks", "f16", "f32"),
        ("maps", "f32", "f16"),
        ("logits", "f16", "f32"),
        ("y", "f16", "f32"),
    ]


def test_reference_runs_qdq_in_float_and_says_so(brink):
    quantize(brink, one_conv(brink.folder))
    for device, precision in [("CPU", "u8"), ("REFERENCE", "f32")]:
        report = brink.json("inspect", "q.onnx", "-d", device, "-i", "samples.npz")
        assert [(row["declared"], row["precision"]) for row in report["layers"]] == [("u8", precision)]
        assert 35 < report["output_errors"][0]["snr_db"] < 50
        assert conversions(report)[0] == ("x", "f32", "u8")
