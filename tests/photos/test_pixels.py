import numpy as np
import pytest
from PIL import Image

from facemill.pipelines.variants.pixels import Curve, Sensor, low_resolution, to_linear, to_srgb
from facemill.pipelines.variants.render import curve_variant, low_res_variant, sensor_variant, standard_normal
from facemill.pipelines.variants.settings import CurveSettings, SensorSettings
from tests.photos.support import portrait

FACE = np.asarray(portrait().resize((112, 112)))


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(("preset", "low", "high"), [("A", 1.5, 3.5), ("b", 2, 4), ("C", 1, 3)])
def test_the_curve_is_the_papers(preset, low, high):
    drawn = [curve_variant(FACE, rng(seed), CurveSettings(preset=preset)) for seed in range(200)]
    for name, ends in {"alpha": (0.9, 1), "beta": (0.5, 1), "gamma": (low, high)}.items():
        values = [parameters[name] for _, parameters in drawn]
        assert (min(values), max(values)) == pytest.approx(ends, abs=0.03 * (ends[1] - ends[0]))
    image, used = drawn[0]
    assert np.abs(image - 255 * used["beta"] * (used["alpha"] * FACE / 255) ** used["gamma"]).max() <= 0.5


def test_a_ramp_darkened_six_stops_and_regained_has_no_bands():
    ramp = np.arange(256, dtype=np.uint8).reshape(1, -1, 1).repeat(3, 2)
    noiseless = SensorSettings(stops=6, regained=1, read_noise_e=0, full_well_e=1e12)
    assert (sensor_variant(ramp, rng(), noiseless)[0] == ramp).all()


def test_linear_variance_rises_in_a_line_with_the_mean():
    settings = SensorSettings(stops=4, regained=0.5, read_noise_e=3, full_well_e=4000)
    patches = [
        sensor_variant(np.full((200, 200, 3), level, np.uint8), rng(level), settings)[0]
        for level in (90, 130, 180, 240)
    ]
    electrons = [to_linear(patch / 255) * 4000 / 4 for patch in patches]
    means, variances = [e.mean() for e in electrons], [e.var() for e in electrons]
    assert means == pytest.approx(to_linear(np.array([90, 130, 180, 240]) / 255) * 4000 / 16, rel=0.01)
    assert variances == pytest.approx(np.add(means, 3**2), rel=0.03)


def test_the_tables_agree_with_the_sensor_model_and_the_seed_decides():
    image, used = sensor_variant(FACE, rng(), SensorSettings())
    generator = rng()
    Sensor.draw(generator.uniform, SensorSettings())
    exact = np.rint(255 * Sensor(**used).darken(FACE / 255, standard_normal(generator, FACE.shape)))
    assert np.abs(image - exact).max() <= 1
    assert (image != exact).mean() < 0.02
    assert (image == sensor_variant(FACE, rng(), SensorSettings())[0]).all()
    assert (image != sensor_variant(FACE, rng(1), SensorSettings())[0]).mean() > 0.5


@pytest.mark.parametrize("side", [16, 32, 48])
def test_low_resolution_is_pillows_filter_and_does_not_alias(side):
    reference = np.asarray(Image.fromarray(FACE).resize((side, side)).resize((112, 112)))
    assert np.abs(low_res_variant(FACE, side)[0] - reference.astype(int)).mean() < 0.6
    as_in_training = 255 * low_resolution(FACE.transpose(2, 0, 1) / 255, side).transpose(1, 2, 0)
    assert np.abs(low_res_variant(FACE, side)[0] - as_in_training).mean() < 0.01
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None], (112, 56, 3))
    assert np.ptp(low_res_variant(stripes, side)[0][:, 20:-20]) <= 6


def test_srgb_goes_there_and_back():
    levels = np.linspace(0, 1, 256)
    assert to_srgb(to_linear(levels)) == pytest.approx(levels)
    assert to_linear(np.array(0.5)) == pytest.approx(0.21404, abs=1e-5)


def test_a_batch_of_tensors_gets_what_arrays_get():
    torch = pytest.importorskip("torch")
    images, noise = rng().random((2, 3, 24, 32), np.float32), rng().standard_normal((2, 3, 24, 32), np.float32)

    def results(placed):
        def uniform(low, high):
            return placed(np.array([low, high], np.float32).reshape(2, 1, 1, 1))

        return [
            Curve.draw(uniform, CurveSettings()).darken(placed(images)),
            Sensor.draw(uniform, SensorSettings()).darken(placed(images), placed(noise)),
            low_resolution(placed(images), 8),
        ]

    for array, tensor in zip(results(np.asarray), results(torch.from_numpy), strict=True):
        assert tensor.dtype == torch.float32
        assert tensor.numpy() == pytest.approx(array, abs=1.01 / 255)
