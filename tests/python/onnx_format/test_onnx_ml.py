"""The domain ai.onnx.ml, compared with ONNX Runtime: as it is read, and as it is written again."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import run_peer, run_written

import brink
from support import DEVICES, assert_close, assert_outputs_close, noise
from support.ml_models import FEATURES, linear_classifier, ml, reals, rows_for_trees, save_ml, svm_classifier, trees

ROWS = noise(40, FEATURES)
WHOLE = np.int64(ROWS * 2)
GAPS = rows_for_trees()
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
CASES = {}


def case(name, node, x=ROWS, **options):
    assert name not in CASES
    CASES[name] = node, x, options


def tensor(values, dtype=np.float64):
    return numpy_helper.from_array(np.array(values, dtype))


# Features

for x in (ROWS, ROWS[0], WHOLE, np.float64(ROWS) + 1e6):
    case(f"scaler-{x.dtype}-{x.ndim}", ml("Scaler", offset=[1e6 * (x.dtype == "f8")] * 5, scale=reals(5)), x)
case("scaler-alike", ml("Scaler", offset=[0.5], scale=[3.0]))
for norm in ("MAX", "L1", "L2"):
    case(f"normalizer-{norm}", ml("Normalizer", norm=norm), np.vstack([ROWS, 0 * ROWS[:1], -abs(ROWS[:1])]))
case("imputer-nan", ml("Imputer", imputed_value_floats=reals(5), replaced_value_float=np.nan), GAPS)
case("imputer-value", ml("Imputer", imputed_value_floats=[9.0], replaced_value_float=0.5), GAPS)
case("imputer-integers", ml("Imputer", imputed_value_int64s=[5, 6, 7, 8, 9], replaced_value_int64=-1), WHOLE)
case("binarizer", ml("Binarizer", threshold=1.0), np.round(ROWS))
for x in (ROWS, WHOLE[0]):
    case(f"extractor-{x.ndim}", ml("ArrayFeatureExtractor", "x at"), x, weights={"at": [[4], [0], [4]]})
case("vectorizer", ml("FeatureVectorizer", "x x x", inputdimensions=[5, 2, 7]), WHOLE)
case("one_hot", ml("OneHotEncoder", cats_int64s=[1, 0, -2]), GAPS)
case("one_hot-strict", ml("OneHotEncoder", cats_int64s=list(range(-9, 10)), zeros=0), WHOLE)
for keys in ([1], [3, -1], [2, -3, 0, 2, 5], list(range(30, -3, -1))):
    encoder = ml("LabelEncoder", keys_int64s=keys, values_floats=reals(len(keys)), default_float=7.0)
    case(f"encoder-{len(keys)}", encoder, WHOLE)
case(
    "encoder-nan", ml("LabelEncoder", keys_floats=[0.5, np.nan, 0, np.inf], values_int64s=[4, 5, 6, 7]), GAPS, version=4
)
encoder = ml("LabelEncoder", keys_tensor=tensor([1, -1]), values_tensor=tensor([3, 4]), default_tensor=tensor([9]))
case("encoder-tensors", encoder, np.float64(WHOLE), version=4)

# Linear models and support vector machines

for transform in TRANSFORMS:
    common = {"post_transform": transform}
    case(f"linear-{transform}", linear_classifier(classlabels_ints=[7, 2, 5], **common))
    case(f"linear-one_score-{transform}", linear_classifier(1, classlabels_ints=[7, 2], **common))
    for targets in (1, 3):
        weights = {"coefficients": reals(targets, 5), "intercepts": reals(targets), "targets": targets}
        case(f"regression-{targets}-{transform}", ml("LinearRegressor", **weights, **common))
    case(f"svc-two-{transform}", svm_classifier([3, 4], **common))
case("linear-integers", linear_classifier(classlabels_ints=[0, 1, 2]), WHOLE)
case("linear-one_row", linear_classifier(classlabels_ints=[0, 1, 2]), ROWS[0])
shares = np.float32([[0.001], [0.2], [0.6], [0.99]])
case("probit", ml("LinearRegressor", coefficients=[1.0], post_transform="PROBIT"), shares)
for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
    case(f"svc-{kernel}", svm_classifier([3, 1, 4, 2], kernel))
    for one_class in (0, 1):
        weights = {"support_vectors": reals(6, 5), "n_supports": 6, "coefficients": reals(6), "rho": [0.1]}
        svr = ml("SVMRegressor", kernel_type=kernel, kernel_params=[0.3, 0.4, 2.0], one_class=one_class, **weights)
        case(f"svr-{kernel}-{one_class}", svr)
case("svr-no_vectors", ml("SVMRegressor", coefficients=reals(5), rho=[0.1], kernel_params=[0.0] * 3, n_supports=0))
for counts in ([3, 4], [3, 0, 4, 2, 5]):
    case(f"svc-probabilities-{len(counts)}", svm_classifier(counts, calibrated=True))
for name, vectors in {"far_from_zero": ROWS[:9] + 3000, "far_apart": ROWS[:9] * 500}.items():
    case(f"svc-{name}", svm_classifier([3, 2, 4], vectors=vectors), vectors + ROWS[9:18] / 2)

# Trees


def classifier(labels, targets, weigh=np.random.Generator.standard_normal, **attributes):
    forest = trees("class", targets, weigh=weigh)
    return ml("TreeEnsembleClassifier", outputs="label scores", classlabels_int64s=labels, **forest, **attributes)


def in_f64(forest):
    """As skl2onnx writes trees for doubles. No f32 holds these thresholds."""
    for name in [name for name in forest if name.endswith(("_values", "_weights"))]:
        forest[f"{name}_as_tensor"] = tensor(np.array(forest.pop(name)) * (1 + 1e-12))
    return forest


for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
    common = {"aggregate_function": aggregate, "n_targets": 3, "base_values": reals(3)}
    forest = trees("target", lambda tree: [tree % 2, 2])
    case(f"trees-{aggregate}", ml("TreeEnsembleRegressor", **forest, **common), GAPS)
    common["base_values_as_tensor"] = tensor(common.pop("base_values"))
    case(f"trees-f64-{aggregate}", ml("TreeEnsembleRegressor", **in_f64(forest), **common), np.float64(GAPS))
case("trees-one_target", ml("TreeEnsembleRegressor", **trees("target", lambda _: [0]), n_targets=1), GAPS)
case("trees-repeated_weights", ml("TreeEnsembleRegressor", **trees("target", lambda _: [0, 0]), n_targets=1), GAPS)
case("boosted-repeated_weights", classifier([7, 2], lambda _: [0, 0]), GAPS)
for transform in TRANSFORMS:
    common = {"post_transform": transform}
    case(f"boosted-{transform}", classifier([7, 2, 5], lambda tree: [tree % 3], base_values=reals(3), **common), GAPS)
    case(f"boosted-two-{transform}", classifier([7, 2], lambda _: [0], base_values=[0.3], **common), GAPS)
    case(
        f"forest-two-{transform}",
        classifier([7, 2], lambda _: [0], weigh=lambda rng: rng.integers(2) / 6, **common),
        GAPS,
    )
case("forest-ties", classifier([7, 2, 5], lambda _: [0, 1, 2], weigh=lambda rng: rng.integers(2) / 7), GAPS)
case("forest-integers", classifier([7, 2, 5], lambda _: [0, 1, 2]), WHOLE)
case("unweighed_class", classifier([7, 2, 5], lambda tree: [tree % 2], weigh=lambda rng: -rng.random()), GAPS)
# LightGBM's categories: tests for equality that share what follows.
CHAIN = {
    "nodes_treeids": [4] * 6,
    "nodes_nodeids": [4, 3, 5, 1, 0, 2],
    "nodes_modes": ["BRANCH_EQ", "BRANCH_EQ", "BRANCH_LT", "LEAF", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 1, 0, 0, 0],
    "nodes_values": [1.0, 2.0, 0.0, 0.0, 0.0, 0.0],
    "nodes_truenodeids": [5, 5, 0, 0, 0, 0],
    "nodes_falsenodeids": [3, 2, 1, 0, 0, 0],
    "target_treeids": [4] * 3,
    "target_nodeids": [0, 1, 2],
    "target_ids": [0] * 3,
    "target_weights": [1.0, 2.0, 3.0],
    "n_targets": 1,
}
case("shared_branch", ml("TreeEnsembleRegressor", **CHAIN), np.float32(WHOLE))
for dtype in (np.float32, np.float64):
    indexed = ml(
        "TreeEnsemble",
        n_targets=2,
        aggregate_function=0,
        tree_roots=[0, 2],
        nodes_modes=tensor([6, 1, 6], np.uint8),
        nodes_featureids=[0, 1, 2],
        nodes_splits=tensor([0, 0.5, 0], dtype),
        membership_values=tensor([2, 1, 0, np.nan, 1, np.nan], dtype),
        nodes_missing_value_tracks_true=[0, 1, 0],
        nodes_truenodeids=[1, 1, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[0, 2, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 0],
        leaf_weights=tensor(reals(5), dtype),
    )
    case(f"indexed-{dtype.__name__}", indexed, GAPS.astype(dtype), version=5)


def saved(folder, name):
    node, x, options = CASES[name]
    return save_ml(folder / "model.onnx", [node], x, **options), {"x": x}


def changed(folder, name, **changes):
    node, x, options = CASES[name]
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute} | changes
    node = ml(node.op_type, "x", " ".join(node.output), name="changed", **attributes)
    return save_ml(folder / "model.onnx", [node], x, **options)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(tmp_path, name):
    path, inputs = saved(tmp_path, name)
    expected = run_peer(path, inputs)
    model = brink.load(path)
    for device in DEVICES:
        assert_outputs_close(dict(model.compile(device, threads=2).infer(inputs)), expected)
    model.save(tmp_path / "written.onnx")
    onnx.checker.check_model(tmp_path / "written.onnx", full_check=True)
    assert_outputs_close(run_written(tmp_path / "written.onnx", inputs), expected)
    if CASES[name][0].op_type.startswith("Tree"):
        with pytest.raises(brink.UnsupportedError, match=r"TreeEnsemble\w* \(node '\w+'\): IR has no such layer"):
            model.save(tmp_path / "written.xml")
    else:
        model.save(tmp_path / "written.xml")
        assert_outputs_close(dict(brink.compile(tmp_path / "written.xml").infer(inputs)), expected)


@pytest.mark.parametrize("name", ["forest-ties", "svc-probabilities-5", "encoder-5", "one_hot-strict"])
def test_no_rows_give_no_rows(tmp_path, name):
    path, inputs = saved(tmp_path, name)
    expected = {name: rows[:0] for name, rows in run_peer(path, inputs).items()}
    for device in DEVICES:
        assert_outputs_close(dict(brink.compile(path, device).infer({"x": inputs["x"][:0]})), expected)


def test_a_scaled_feature_meets_its_threshold_exactly(tmp_path):
    offset, scale = noise(5) * 100, noise(5, seed=1)
    x = np.float32(np.round(ROWS * 2) / 2 / np.float64(scale) + offset)
    scaler = ml("Scaler", "x", "scaled", offset=offset.tolist(), scale=scale.tolist())
    forest = ml("TreeEnsembleRegressor", "scaled", **trees("target", lambda _: [0]), n_targets=1)
    path = save_ml(tmp_path / "model.onnx", [scaler, forest], x)
    assert_outputs_close(dict(brink.compile(path).infer({"x": x})), run_peer(path, {"x": x}), 0)


def test_the_shares_of_two_classes_cancel(tmp_path):
    """As with a large C: each coefficient is at that bound, and the classes overlap."""
    vectors = np.repeat(noise(200, FEATURES)[None], 2, 0).reshape(400, FEATURES)
    node = ml(
        "SVMClassifier",
        outputs="label scores",
        kernel_type="RBF",
        kernel_params=[0.01, 0.0, 0.0],
        vectors_per_class=[200, 200],
        support_vectors=vectors.ravel().tolist(),
        coefficients=[1000.0] * 200 + [-1000.0] * 199 + [-1001.0],
        rho=[0.5],
        classlabels_ints=[0, 1],
    )
    second = np.float32(0.5 - np.exp(-0.01 * np.square(np.float64(ROWS) - vectors[-1]).sum(1)))
    scores = brink.compile(save_ml(tmp_path / "model.onnx", [node], ROWS)).infer({"x": ROWS})["scores"]
    assert_close(scores, np.stack([-second, second], 1))


def test_compression_leaves_thresholds_and_keys_alone(tmp_path):
    keys = noise(40)
    encoder = ml("LabelEncoder", "x", "places", keys_floats=keys.tolist(), values_int64s=list(range(40)))
    forest = trees("target", lambda _: [0], tests=["BRANCH_LT"])
    forest["nodes_values"] = keys[np.arange(len(forest["nodes_values"])) % 40].tolist()
    x = np.tile(keys[:, None], FEATURES)
    path = save_ml(
        tmp_path / "m.onnx", [encoder, ml("TreeEnsembleRegressor", **forest, n_targets=1)], x, ["places", "y"]
    )
    brink.load(path).save(tmp_path / "halves.onnx", compress_to_fp16=True)
    assert_outputs_close(run_written(tmp_path / "halves.onnx", {"x": x}), run_peer(path, {"x": x}), 0)


def test_two_classes_with_a_score_each_follow_the_specification(tmp_path):
    """ONNX Runtime labels such rows 0 or 1 by the sign of one score, and with two base values negates the other."""
    node = classifier([7, 2], lambda _: [0, 1], base_values=[0.5, -0.25], post_transform="SOFTMAX")
    path = save_ml(tmp_path / "model.onnx", [node], ROWS)
    label, scores = ReferenceEvaluator(str(path)).run(None, {"x": ROWS})
    assert set(label) == {7, 2}
    assert_outputs_close(dict(brink.compile(path).infer({"x": ROWS})), {"label": label, "scores": scores})


def test_transforms_have_the_numbers_of_the_specification(tmp_path):
    """ONNX Runtime swaps 1 and 2."""
    powers = np.exp(run_peer(*saved(tmp_path, "indexed-float32"))["y"])
    for number, expected in {1: powers / powers.sum(1, keepdims=True), 2: powers / (1 + powers)}.items():
        path = changed(tmp_path, "indexed-float32", post_transform=number)
        assert_close(brink.compile(path).infer({"x": GAPS})["y"], expected)


def test_a_tree_may_be_deeper_than_any_stack(tmp_path):
    depth = 50_000
    # Branch i sends what is at most i to leaf i, and the rest on.
    branches, leaves = list(range(depth)), list(range(depth, 2 * depth + 1))
    node = ml(
        "TreeEnsembleRegressor",
        n_targets=1,
        nodes_treeids=[0] * (2 * depth + 1),
        nodes_nodeids=branches + leaves,
        nodes_modes=["BRANCH_LEQ"] * depth + ["LEAF"] * (depth + 1),
        nodes_featureids=[0] * (2 * depth + 1),
        nodes_values=[float(number) for number in branches + leaves],
        nodes_truenodeids=leaves[:-1] + [0] * (depth + 1),
        nodes_falsenodeids=[*branches[1:], leaves[-1]] + [0] * (depth + 1),
        target_treeids=[0] * (depth + 1),
        target_nodeids=leaves,
        target_ids=[0] * (depth + 1),
        target_weights=[float(number) for number in range(depth + 1)],
    )
    x = np.float32([[0], [17.5], [depth - 1], [1e9]])
    brink.load(save_ml(tmp_path / "model.onnx", [node], x)).save(tmp_path / "written.onnx")
    assert_close(brink.compile(tmp_path / "written.onnx").infer({"x": x})["y"], np.ceil(x).clip(0, depth), 0)


def test_an_unknown_category_stops_the_run(tmp_path):
    path = save_ml(tmp_path / "model.onnx", [ml("OneHotEncoder", cats_int64s=[1, 2], zeros=0, name="hot")], WHOLE)
    with pytest.raises(brink.InvalidArgumentError, match=r"'hot'.*none of its categories"):
        brink.compile(path).infer({"x": WHOLE})


@pytest.mark.parametrize(
    ("name", "changes", "saying"),
    [
        ("shared_branch", {"nodes_truenodeids": [5, 5, 4, 0, 0, 0]}, "leads back to itself"),
        ("shared_branch", {"nodes_truenodeids": [5, 5, 77, 0, 0, 0]}, "its tree 4 has no node 77"),
        ("shared_branch", {"nodes_nodeids": [4, 3, 5, 1, 0, 0]}, "has the node 0 twice"),
        ("shared_branch", {"nodes_featureids": [0, 0, 5, 0, 0, 0]}, r"read 6 features, but .* \[n,5\]"),
        ("shared_branch", {"nodes_featureids": [0, 0, -1, 0, 0, 0]}, "the index -1"),
        ("shared_branch", {"nodes_values": [1.0]}, "1 thresholds for 6 nodes"),
        ("shared_branch", {"target_ids": [0, 0, 1]}, "the target 1 of 1"),
        ("shared_branch", {"target_nodeids": [0]}, "'target_nodeids' has 1 entries, not 3"),
        ("trees-SUM", {"n_targets": 2**30}, "'base_values' has 3 entries"),
        ("indexed-float32", {"nodes_falsenodeids": [0, 2, 5]}, "the leaf 5, which it lacks"),
        ("indexed-float32", {"tree_roots": [0, 70]}, "the node 70, which it lacks"),
        ("linear-NONE", {"coefficients": reals(14)}, "'coefficients' has 14 values"),
        ("svc-RBF", {"vectors_per_class": [12, -2, 0, 0]}, "'vectors_per_class' is"),
        ("svc-RBF", {"rho": [0.0]}, "'rho' has 1 values"),
        ("encoder-2", {"keys_int64s": [1]}, "1 keys and 2 values"),
    ],
)
def test_tables_that_do_not_fit_are_errors(tmp_path, name, changes, saying):
    with pytest.raises(brink.InvalidModelError, match=f"'changed'.*{saying}"):
        brink.load(changed(tmp_path, name, **changes))
