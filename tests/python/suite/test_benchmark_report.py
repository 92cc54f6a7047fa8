import math

import numpy as np
import pytest

from benchmarks import chart
from benchmarks.measure import ColdStart, Timing, difference, distance, interleave, time_calls
from benchmarks.report import HAND_CACHED, Comparison, Step, cold_start_table, comparison_table, render, step_table


def comparison(name, brink, onnx_runtime, openvino, error=1e-6):
    times = {"brink": brink, "ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
    return Comparison(name, {runtime: pair and Timing(*pair, 0) for runtime, pair in times.items()}, error, 1e-4)


def test_speed_ups_are_against_the_faster_peer_and_wrong_answers_do_not_count():
    results = [
        comparison("a", (1, 2), (8, 9), (10, 8)),
        comparison("b", (200, 400), (100, 100), None),
        comparison("c", (0.01, 0.01), (1, 1), (1, 1), error=0.5),
    ]
    assert comparison_table(results)[1:] == [
        ["a", "1.00 / 2.00", "8.00 / 9.00", "10.0 / 8.00", "8.00 / 4.00", "1.0e-06"],
        ["b", "200 / 400", "100 / 100", "fails", "0.50 / 0.25", "1.0e-06"],
        ["c", "0.0100 / 0.0100", "1.00 / 1.00", "1.00 / 1.00", "", "5.0e-01 WRONG"],
        ["Geometric mean of 2", "", "", "", "2.00 / 1.00", ""],
    ]


def test_steps_are_set_against_the_fastest_peer():
    ways = [
        ("brink", HAND_CACHED, 0.02),
        ("ONNX Runtime", HAND_CACHED, 0.1),
        ("OpenVINO", HAND_CACHED, 0.08),
        ("OpenVINO", "stateful", 0.04),
    ]
    table = step_table([Step(runtime, form, Timing(0.01, median, 0.2), 0, 1e-4) for runtime, form, median in ways])
    assert table[1] == ["brink, hand-cached", "10.0", "20.0", "200", "2.00", "0.0e+00"]
    assert [row[4] for row in table[2:]] == ["0.40", "0.50", "1.00"]


def test_with_several_formats_brinks_slower_one_counts():
    times = {"LiteRT, .tflite": 6, "brink, .onnx": 2, "brink, .tflite": 3, "OpenVINO, .onnx": 9}
    assert Comparison("a", {key: Timing(ms, ms, 0) for key, ms in times.items()}, 0, 1).speedup("min") == 2


def test_cold_starts_are_set_against_the_best_peer_in_each_respect():
    row = {"brink": ColdStart(10, 40), "ONNX Runtime": ColdStart(30, 100), "OpenVINO": ColdStart(50, 20)}
    assert cold_start_table({"a": row})[1] == ["a", "10.0 / 40.0", "30.0 / 100", "50.0 / 20.0", "3.00", "0.50"]


def test_distance_matches_outputs_by_size():
    expected = {"a": np.array([0, 3]), "b": np.array([4])}
    assert distance({"x": np.array([5]), "y": np.array([[0, 3]])}, expected) == pytest.approx(0.2)
    assert distance({"x": np.array([4])}, expected) == math.inf


def test_tables_line_up():
    table = [["Model", "ms"], ["a", "10.0"]]
    assert render(table, markdown=False) == "Model     ms\n-----   ----\na       10.0"
    assert render(table, markdown=True) == "| Model |   ms |\n| ----- | ---: |\n| a     | 10.0 |"


def test_runtimes_take_turns_at_going_first():
    turns = []

    def timer(name):
        def time(seconds):
            turns.append((name, seconds))
            return Timing(len(turns), 10 * len(turns), 100 * len(turns))

        return time

    timings = interleave({name: timer(name) for name in "ab"}, rounds=3, seconds=6)
    assert turns == [(name, 2) for name in "abbaab"]
    assert timings == {"a": Timing(1, 40, 400), "b": Timing(2, 30, 300)}


def test_the_warm_up_call_is_not_counted():
    assert time_calls(iter([50.0, 2.0]).__next__, seconds=0) == Timing(2, 2, 2)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [({"y": [1, -3]}, 0.25), ({"y": [1, math.nan]}, math.inf), ({"y": [[1, -4]]}, math.inf), ({}, math.inf)],
)
def test_differences_are_relative_and_never_hide_a_broken_output(actual, expected):
    assert difference({name: np.array(values) for name, values in actual.items()}, {"y": np.array([1, -4])}) == expected


def test_the_chart_shows_the_manuals_tables():
    table = "## Fast\n| Model | Speed-up |\n| --- | --: |\n| a | 2.00 / 0.50 |\n| Geometric mean of 1 | 2 / 0.5 |\n"
    assert chart.speedups(table) == {"Fast": {"a": 0.5}}
    current = chart.draw(chart.speedups(chart.PAGE.read_text()))
    assert chart.CHART.read_text() == current, "run python -m benchmarks.chart"
