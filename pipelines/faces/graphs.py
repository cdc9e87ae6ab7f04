"""Rewrites of published ONNX graphs that leave their results unchanged."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.shape_inference import infer_shapes
from onnx.utils import Extractor

from facemill.pipelines.faces.face import Floats


def for_any_size(path: Path) -> bytes:
    """A convolutional detector without the picture size that its export declares, or its reshapes to one picture."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for axis in (2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"side{axis}"
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Reshape":
            shape = weights[node.input[1]]
            shape.CopyFrom(numpy_helper.from_array(np.r_[0, numpy_helper.to_array(shape)[1:]], shape.name))
        if node.op_type == "Resize" and len(node.input) == 4:  # a feature pyramid's doubling, with its sizes baked in
            del node.input[3]
            node.input[2] = f"{node.output[0]}/doubling"
            model.graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), node.input[2]))
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = f"{output.name}_cells"
    return bytes(model.SerializeToString())


def with_merged_heads(path: Path) -> bytes:
    """YuNet for any size, with its twelve heads as three, and a row for each cell in each of three outputs.

    The four heads of a stride have 16 channels together, which take onnxruntime no longer than one of them does.
    """
    model = onnx.load_from_string(for_any_size(path))
    graph = model.graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}

    def convolution_behind(name: str) -> onnx.NodeProto:
        return makers[name] if makers[name].op_type == "Conv" else convolution_behind(makers[name].input[0])

    def joined(convolutions: list[onnx.NodeProto], source: str, name: str, **attributes: Any) -> None:
        for place in (1, 2):
            stacked = np.concatenate([weights[node.input[place]] for node in convolutions])
            graph.initializer.append(numpy_helper.from_array(stacked, f"{name}/{place}"))
        add("Conv", [source, f"{name}/1", f"{name}/2"], [name], **attributes)

    def add(operator: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        graph.node.append(helper.make_node(operator, inputs, outputs, **attributes))

    graph.initializer.append(numpy_helper.from_array(np.array([0, -1, 16]), "rows"))
    strides = (8, 16, 32)
    for stride in strides:
        last = [convolution_behind(f"{head}_{stride}") for head in ("cls", "obj", "bbox", "kps")]
        first = [makers[node.input[0]] for node in last]
        joined(first, first[0].input[0], f"mixed_{stride}")
        joined(last, f"mixed_{stride}", f"head_{stride}", group=16, pads=[1] * 4)
        add("Transpose", [f"head_{stride}"], [f"grid_{stride}"], perm=[0, 2, 3, 1])
        add("Reshape", [f"grid_{stride}", "rows"], [f"cells_{stride}"])
    add("Concat", [f"cells_{stride}" for stride in strides], ["cells"], axis=1)
    add("Split", ["cells"], ["logits", "boxes", "points"], axis=2, split=[2, 4, 10])
    add("Sigmoid", ["logits"], ["scores"])
    return bytes(
        Extractor(infer_shapes(model)).extract_model(["input"], ["scores", "boxes", "points"]).SerializeToString()
    )


def for_batches(source: Path | bytes, shape: tuple[int, ...], dtype: str) -> bytes:
    """A model for inputs of one shape, which it converts to floats itself, so that fewer bytes travel to the GPU."""
    model = onnx.load(source) if isinstance(source, Path) else onnx.load_from_string(source)
    graph, name = model.graph, "facemill/batch"
    graph.node.insert(0, helper.make_node("Cast", [name], [graph.input[0].name], to=onnx.TensorProto.FLOAT))
    graph.input[0].CopyFrom(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    )
    del graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def trivial() -> bytes:
    """A model with which to try a provider."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "trivial", [x], [y])
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )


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
    """An embedder with each PReLU as `a x + relu(k x)`, where `k = 1 - a` is folded into the convolution before.

    onnxruntime has no PReLU in its blocked memory layout, and converting around each one doubles SFace's time.
    """
    model = load_folded(path)
    graph = model.graph
    if not any(entry.key.startswith("facemill.") for entry in model.metadata_props):
        make_take_bytes(graph)
    weights = {tensor.name: tensor for tensor in graph.initializer}
    convolutions = {node.output[0]: node for node in graph.node if node.op_type == "Conv" and len(node.input) == 3}
    readers = Counter(name for node in graph.node for name in node.input)
    nodes = []
    for node in graph.node:
        x, y = node.input[:1], node.output[0]
        before = convolutions.get(x[0]) if node.op_type == "PRelu" and readers[x[0]] == 1 else None
        if before is None or any(
            name not in weights or readers[name] > 1 for name in (*before.input[1:], node.input[1])
        ):
            nodes.append(node)
            continue
        kernel, bias, a = (numpy_helper.to_array(weights[name]) for name in (*before.input[1:], node.input[1]))
        if a.size != len(bias) or kernel.ndim != 4 or (a == 1).any():
            nodes.append(node)
            continue
        a = a.ravel()
        k = 1 - a
        # With a slope over 1 the identity is prelu(x) = x - relu(k x) instead.
        for name, value in zip(before.input[1:], (kernel * k[:, None, None, None], bias * k), strict=True):
            weights[name].CopyFrom(numpy_helper.from_array(value, name))
        nodes.append(helper.make_node("Relu", x, [bent := f"{y}/relu"]))
        if (k < 0).any():
            nodes.append(_per_channel(graph, bent, np.sign(k), bent := f"{y}/signed"))
        nodes.append(_per_channel(graph, x[0], np.where(k > 0, a, 1) / k, f"{y}/straight"))
        nodes.append(helper.make_node("Add", [f"{y}/straight", bent], [y]))
    del graph.node[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _per_channel(graph: onnx.GraphProto, source: str, gains: Floats, name: str) -> onnx.NodeProto:
    graph.initializer.append(numpy_helper.from_array(gains.reshape(-1, 1, 1, 1).astype(np.float32), f"{name}/gain"))
    return helper.make_node("Conv", [source, f"{name}/gain"], [name], group=len(gains), kernel_shape=[1, 1])
