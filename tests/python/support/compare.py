import numpy as np


def assert_close(actual, expected, tolerance=1e-4, name="the result"):
    """Type and shape agree. Floats may differ by `tolerance` times the largest expected value; others may not."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol=0, atol=tolerance * largest, err_msg=name
    )


def assert_within_steps(actual, expected, steps, name="the result"):
    """Type and shape agree, and no two integers are further apart than `steps`."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    np.testing.assert_allclose(actual.astype(np.int64), expected.astype(np.int64), rtol=0, atol=steps, err_msg=name)


def assert_outputs_close(actual, expected, tolerance=1e-4):
    """Two dicts of arrays have the same names, and each pair is close."""
    assert sorted(actual) == sorted(expected)
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, name)
