"""Models of the domain ai.onnx.ml, in the forms that the exporters of scikit-learn, LightGBM and XGBoost write."""

import numpy as np
import onnx
from onnx import helper

from support.models import noise, save_onnx

FEATURES = 5
TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def ml(op, inputs="x", outputs="y", **attributes):
    """Names are separated by spaces."""
    return helper.make_node(op, inputs.split(), outputs.split(), domain="ai.onnx.ml", **attributes)


def reals(*shape, seed=0):
    return noise(*shape, seed=seed).ravel().tolist()


def save_ml(path, nodes, x, outputs=None, weights=None, version=3):
    """The input is like `x`, with any number of rows. The outputs are those of the last node, unless they are named."""
    shape = ["n", *x.shape[1:]] if x.ndim > 1 else list(x.shape)
    model = onnx.load(save_onnx(path, nodes, {"x": (x.dtype, shape)}, outputs or nodes[-1].output, weights))
    model.opset_import[-1].version = version
    onnx.save(model, path)
    return path


def trees(prefix, targets, count=7, depth=4, tests=TESTS, weigh=np.random.Generator.standard_normal, seed=0):
    """The attributes of random trees, whose thresholds are halves. `targets(tree)` lists what its leaves weigh."""
    rng = np.random.default_rng(seed)
    nodes, leaves = [], []

    def grow(tree, start, left):
        number = len(nodes) - start
        nodes.append([tree, number, "LEAF", 0, 0.0, 0, 0, 0])
        # The second tree is a single leaf.
        if left == 0 or tree == 1 or (left < depth - 1 and rng.random() < 0.15):
            leaves.extend([tree, number, target, float(weigh(rng))] for target in targets(tree))
            return number
        test = [str(rng.choice(tests)), int(rng.integers(FEATURES)), int(rng.integers(-2, 3)) / 2, int(rng.integers(2))]
        nodes[start + number][2:] = [*test, grow(tree, start, left - 1), grow(tree, start, left - 1)]
        return number

    for tree in range(count):
        grow(tree, len(nodes), depth)
    columns = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in columns.split()]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*leaves, strict=True)], strict=True))


def rows_for_trees(count=300):
    """Half of the values equal a threshold, and some are missing or infinite."""
    x = noise(count, FEATURES)
    x[::2] = np.round(x[::2] * 2) / 2
    x.flat[3::17] = np.nan
    x.flat[5::41] = np.inf
    x.flat[6::43] = -np.inf
    return x


def linear_classifier(classes=3, outputs="label scores", **attributes):
    weights = {"coefficients": reals(classes, FEATURES), "intercepts": reals(classes)}
    return ml("LinearClassifier", "x", outputs, **weights, **attributes)


def svm_classifier(counts, kernel="RBF", gamma=0.3, vectors=None, calibrated=False, **attributes):
    classes, total = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    if calibrated:
        attributes |= {"prob_a": (-1 - abs(noise(pairs))).tolist(), "prob_b": reals(pairs, seed=1)}
    if "classlabels_strings" not in attributes:
        attributes["classlabels_ints"] = list(range(20, 20 - classes, -1))
    return ml(
        "SVMClassifier",
        outputs="label scores",
        kernel_type=kernel,
        kernel_params=[gamma, 0.4, 3.0],
        vectors_per_class=counts,
        support_vectors=reals(total, FEATURES) if vectors is None else vectors.ravel().tolist(),
        coefficients=reals(classes - 1, total),
        rho=(noise(pairs) / 4).tolist(),
        **attributes,
    )
