"""Rewrites of published ONNX graphs that leave their results unchanged."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper


def for_any_size(path: Path) -> bytes:
    """A convolutional detector without the picture size that its export declares."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for axis in (2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"side{axis}"
    for node in model.graph.node:
        if node.op_type == "Resize" and len(node.input) == 4:  # a feature pyramid's doubling, with its sizes baked in
            del node.input[3]
            node.input[2] = f"{node.output[0]}/doubling"
            model.graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), node.input[2]))
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = f"{output.name}_cells"
    return bytes(model.SerializeToString())


def load_folded(path: Path) -> onnx.ModelProto:
    """A model with its weights as float constants, and batch normalisation folded into the convolutions."""
    model = onnx.load(path)
    del model.graph.input[1:]  # SFace lists its weights as inputs
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def make_take_bytes(graph: onnx.GraphProto) -> bool:
    """Have a graph take 0 to 255, and say if that changed it. One that does not scale its input expects -1 to 1."""
    image = graph.input[0]
    if all(node.op_type in ("Sub", "Mul", "Div", "Add", "Shape") for node in graph.node if image.name in node.input):
        return False
    scaled, image.name = image.name, "facemill/image"
    graph.initializer.append(numpy_helper.from_array(np.array(127.5, np.float32), "facemill/half"))
    graph.node.insert(0, helper.make_node("Div", ["facemill/centred", "facemill/half"], [scaled]))
    graph.node.insert(0, helper.make_node("Sub", [image.name, "facemill/half"], ["facemill/centred"]))
    return True


def for_speed(path: Path) -> bytes:
    """An embedder with each PReLU written as `a x + (1 - a) relu(x)`, in per-channel convolutions.

    onnxruntime has no PReLU in its blocked memory layout, and converting around each one doubles SFace's time.
    """
    model = load_folded(path)
    graph = model.graph
    if not any(entry.key.startswith("facemill.") for entry in model.metadata_props):
        make_take_bytes(graph)
    weights = {tensor.name: tensor for tensor in graph.initializer}
    convolved = {node.output[0] for node in graph.node if node.op_type == "Conv"}
    nodes = []
    for node in graph.node:
        slope = weights.get(node.input[1]) if node.op_type == "PRelu" and node.input[0] in convolved else None
        if slope is None or len(slope.dims) < 3 or slope.dims[-3] == 1:
            nodes.append(node)
            continue
        x, y, a = node.input[0], node.output[0], numpy_helper.to_array(slope).reshape(-1, 1, 1, 1)
        nodes.append(helper.make_node("Relu", [x], [f"{y}/relu"]))
        for source, gain, name in ((f"{y}/relu", 1 - a, f"{y}/bent"), (x, a, f"{y}/straight")):
            graph.initializer.append(numpy_helper.from_array(gain.astype(np.float32), f"{name}/gain"))
            nodes.append(helper.make_node("Conv", [source, f"{name}/gain"], [name], group=len(a), kernel_shape=[1, 1]))
        nodes.append(helper.make_node("Add", [f"{y}/straight", f"{y}/bent"], [y]))
    del graph.node[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())
