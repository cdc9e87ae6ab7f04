"""The published files are not at hand, so these write random weights in their layouts, and run them by hand."""

import pickle

import h5py
import numpy as np
import pytest
import torch
from torch.nn import functional

from facemill.common.errors import FacemillError, UsageError
from facemill.common.progress import Progress
from facemill.training.studies.backbones import load_map_backbone
from facemill.training.studies.layers import LayerStack, load_stack, stack_embedder
from tests.studies.support import TINY, write_timm_weights

IMAGES = torch.rand(1, 3, 224, 224, generator=torch.Generator().manual_seed(0)) * 255
VGG_CONVS = [f"conv{stage}_{n}" for stage, depth in enumerate((2, 2, 3, 3, 3), 1) for n in range(1, depth + 1)]


def write_keras(path, layers):
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = [name.encode() for name in ("input_1", *layers)]
        for name, arrays in {"input_1": [], **layers}.items():
            group = file.require_group(name)
            group.attrs["weight_names"] = names = [f"{name}_1/weight{n}:0".encode() for n in range(len(arrays))]
            for stored, array in zip(names, arrays, strict=True):
                group[stored] = array.numpy()


def vgg_layers():
    torch.manual_seed(0)
    layers = {name: [torch.randn(4, 3 if name == "conv1_1" else 4, 3, 3) / 4, torch.rand(4)] for name in VGG_CONVS}
    return layers | {"fc6": [torch.randn(10, 196), torch.randn(10)], "fc7": [torch.randn(10, 10), torch.randn(10)]}


def vgg_fc6(layers, x, channels_last):
    for name in VGG_CONVS:
        x = functional.conv2d(x, *layers[name], padding=1).relu()
        x = functional.max_pool2d(x, 2) if name in ("conv1_2", "conv2_2") or name.endswith("3") else x
    return functional.linear((x.permute(0, 2, 3, 1) if channels_last else x).flatten(1), *layers["fc6"])


def assert_close(found, expected):
    assert torch.linalg.norm(found - expected) < 1e-4 * torch.linalg.norm(expected)


@pytest.mark.parametrize("keras", [False, True])
def test_vgg_face_from_either_file(tmp_path, keras):
    layers = vgg_layers()
    if keras:
        turned = {name: [w.permute(2, 3, 1, 0) if w.ndim == 4 else w.T, b] for name, (w, b) in layers.items()}
        write_keras(tmp_path / "rcmalli_vggface_tf_vgg16.h5", turned)
        given = IMAGES.flip(1) - torch.tensor([93.5940, 104.7624, 129.1863]).view(3, 1, 1)
    else:
        state = {
            f"{name}.{part}": pair[at] for name, pair in layers.items() for at, part in enumerate(("weight", "bias"))
        }
        torch.save(state, tmp_path / "vgg_face_dag.pth")
        given = IMAGES - torch.tensor([129.1863, 104.7624, 93.5940]).view(3, 1, 1)
    stack, fc6 = load_stack("vggface", (), tmp_path), vgg_fc6(layers, given, keras)
    fc7 = functional.linear(fc6.relu(), *layers["fc7"])
    assert stack.shape == (10, 4) and (fc6 < 0).any()
    expected = functional.normalize(torch.stack([fc6, fc6.relu(), fc7, fc7.relu()], 2))
    assert_close(stack(IMAGES)[:, stack.own_length :].view(1, 10, 4), expected)
    assert load_map_backbone("vggface", tmp_path, head=False).feature_map(IMAGES).shape == (1, 4, 14, 14)


@pytest.mark.parametrize("keras", [False, True])
def test_vggface2_has_its_own_stride_padding_and_colours(tmp_path, keras):
    torch.manual_seed(0)
    by_keras, by_torch = {}, {}

    def layer(x, keras_name, conv, norm, outputs, side, stride=1, padding=0):
        weight = torch.randn(outputs, x.shape[1], side, side) / (x.shape[1] * side**2) ** 0.5
        statistics = [torch.rand(outputs) / 10, torch.randn(outputs) / 10, torch.randn(outputs) / 10]
        gain, shift, mean, variance = *statistics, torch.rand(outputs) / 100 + 0.002
        by_keras.update({keras_name: [weight.permute(2, 3, 1, 0)], f"{keras_name}/bn": [*statistics, variance]})
        named = zip(("weight", "bias", "running_mean", "running_var"), (*statistics, variance), strict=True)
        by_torch.update({f"{conv}.weight": weight} | {f"{norm}.{part}": value for part, value in named})
        x = functional.conv2d(x, weight, None, stride, padding)
        return functional.batch_norm(x, mean, variance, gain, shift, eps=1e-3 if keras else 1e-5)

    images = IMAGES[..., :64, :64]
    x = images.flip(1) - torch.tensor([91.4953, 103.8827, 131.0912]).view(3, 1, 1)
    x = layer(functional.pad(x, (2, 3, 2, 3) if keras else (3,) * 4), "conv1/7x7_s2", "conv1", "bn1", 64, 7, 2)
    x = functional.max_pool2d(x.relu(), 3, 2, ceil_mode=not keras)
    for stage, depth in enumerate((3, 4, 6, 3), 1):
        for block in range(depth):
            k, t, width = f"conv{stage + 1}_{block + 1}", f"layer{stage}.{block}", 32 << stage
            stride = 2 if stage > 1 and not block else 1
            y = layer(x, f"{k}_1x1_reduce", f"{t}.conv1", f"{t}.bn1", width, 1, stride).relu()
            y = layer(y, f"{k}_3x3", f"{t}.conv2", f"{t}.bn2", width, 3, padding=1).relu()
            y = layer(y, f"{k}_1x1_increase", f"{t}.conv3", f"{t}.bn3", 4 * width, 1)
            if not block:
                x = layer(x, f"{k}_1x1_proj", f"{t}.downsample.0", f"{t}.downsample.1", 4 * width, 1, stride)
            x = (x + y).relu()
    if keras:
        write_keras(path := tmp_path / "rcmalli_vggface_tf_notop_resnet50.h5", by_keras)
    else:
        arrays = {name: value.numpy() for name, value in by_torch.items()} | {"fc.bias": np.zeros(8631, np.float32)}
        (path := tmp_path / "resnet50_ft_weight.pkl").write_bytes(pickle.dumps(arrays, 4))
    assert_close(load_map_backbone("vggface2", tmp_path).feature_map(images), x)
    path.unlink()


@pytest.mark.parametrize("name", [TINY, "timm/test_vit.r160_in1k"])
def test_a_timm_model_gives_a_map_whether_it_has_channels_or_tokens(tmp_path, name):
    backbone = load_map_backbone(name, write_timm_weights(tmp_path, name))
    channels, height, width = backbone.feature_map(IMAGES[..., :160, :160]).shape[1:]
    assert (channels, height) == (backbone.net.num_features, width) and height in (5, 10)


def test_layers_of_different_lengths_get_rows_of_their_own(tmp_path):
    stack = LayerStack(load_map_backbone(TINY, write_timm_weights(tmp_path)), ["net.conv1", "net.layer4", "net.act1"])
    tensor = stack(IMAGES)[0, stack.own_length :].view(stack.shape)
    short = stack.backbone.net.bn1.num_features
    assert not tensor[short:, [0, 2]].any() and not tensor[:short, 1].any()
    assert torch.linalg.norm(tensor, dim=0).tolist() == pytest.approx([1, 1, 1])


def test_the_papers_layers_survive_export(tmp_path):
    state = {
        f"{name}.{part}": pair[at] for name, pair in vgg_layers().items() for at, part in enumerate(("weight", "bias"))
    }
    torch.save(state, tmp_path / "vgg_face_dag.pth")
    stack = load_stack("vggface", (), tmp_path)
    reader = stack_embedder(stack, tmp_path / "features.onnx", torch.device("cpu"), Progress())
    crops_bgr = IMAGES.byte().flip(1).permute(0, 2, 3, 1).contiguous().numpy()
    assert_close(torch.tensor(reader.embed(crops_bgr)), functional.normalize(stack(IMAGES.floor())))


def test_what_cannot_be_loaded_says_why(tmp_path):
    with pytest.raises(UsageError, match=r"vgg_face_dag\.pth.*--weights"):
        load_map_backbone("vggface", tmp_path)
    torch.save({"other.weight": torch.zeros(1)}, tmp_path / "vgg_face_dag.pth")
    with pytest.raises(UsageError, match="conv1_1"):
        load_map_backbone("vggface", tmp_path)
    (tmp_path / "rcmalli_vggface_tf_resnet50.h5").write_text("<html>Not found</html>")
    with pytest.raises(UsageError, match="not a file of Keras weights"):
        load_map_backbone("vggface2", tmp_path)
    with pytest.raises(UsageError, match="timm has no model"):
        load_map_backbone("timm/resnet51x", tmp_path)
    with pytest.raises(FacemillError, match="--weights folder"):
        load_map_backbone(TINY, tmp_path)
