import numpy as np
import onnx
from onnx import helper, numpy_helper


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def save_onnx(path, nodes, inputs, outputs, weights=None, opset=17):
    """Writes a model and returns its path.

    `inputs` maps each name to a shape (for float32) or to (dtype, shape); a size may be a name. `outputs` lists names.
    """

    def declare(name, spec):
        dtype, shape = spec if isinstance(spec, tuple) else (np.float32, spec)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, spec) for name, spec in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path
