import numpy as np
import pytest
from PIL import Image, ImageOps
from small_models import identity

from support import assert_close

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)


def fitted(brink, picture, shape, dtype=np.float32, name="p.png", flags=(), **options):
    picture.save(brink.folder / name, **options)
    return brink.run(identity(brink, shape, dtype), name, *flags)["y"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 3, 6, 10], PLANES[None]),
        ([1, 6, 10, 3], PIXELS[None]),
        ([3, 6, 10], PLANES),
        (["h", "w", 3], PIXELS),
        (["n", 3, "h", "w"], PLANES[None]),
        (["n", "c", "h", "w"], PLANES[None]),
        ([2, 6, 10, 3], np.stack([PIXELS, PIXELS])),
    ],
)
def test_layouts(brink, shape, expected):
    assert_close(fitted(brink, Image.fromarray(PIXELS), shape), expected.astype(np.float32), 0)


def test_a_given_layout_settles_open_sizes(brink):
    result = fitted(brink, Image.fromarray(PIXELS), list("nhwc"), np.uint8, flags=["--layout", "nhwc"])
    assert_close(result, PIXELS[None])


@pytest.mark.parametrize("name", ["p.bmp", "p.ppm", "p.tga", "P.PNG"])
def test_formats(brink, name):
    assert_close(fitted(brink, Image.fromarray(PIXELS), [6, 10, 3], np.uint8, name), PIXELS)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "LA", "1"])
def test_modes_become_rgb(brink, mode):
    picture = Image.fromarray(PIXELS).convert(mode)
    assert_close(fitted(brink, picture, [6, 10, 3], np.uint8), np.asarray(picture.convert("RGB")))


@pytest.mark.parametrize("shape", [[1, 1, 6, 10], [1, 6, 10, 1], ["n", 6, 10], [6, 10]])
def test_gray(brink, shape):
    picture = Image.fromarray(PIXELS)
    assert np.abs(fitted(brink, picture, shape).squeeze() - np.asarray(picture.convert("L"))).max() <= 1


def test_signed_bytes_are_centred(brink):
    assert_close(
        fitted(brink, Image.fromarray(PIXELS), [6, 10, 3], np.int8), (PIXELS.astype(int) - 128).astype(np.int8)
    )


@pytest.mark.parametrize("size", [(20, 12), (150, 97)])
def test_resizing_is_pillows(brink, size):
    picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (60, 90, 3), np.uint8))
    difference = fitted(brink, picture, [size[1], size[0], 3]) - np.asarray(picture.resize(size, Image.BILINEAR))
    assert np.abs(difference[1:-1, 1:-1]).max() <= 1


def test_one_open_size_keeps_proportions(brink):
    assert fitted(brink, Image.fromarray(PIXELS), [1, 3, 12, "w"]).shape == (1, 3, 12, 20)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
def test_exif_orientation(brink, orientation, name):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    result = fitted(brink, Image.fromarray(PIXELS), ["h", "w", 3], name=name, exif=exif, quality=100, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(brink.folder / name)))
    assert result.shape == expected.shape
    assert np.abs(result - expected).max() <= 3  # JPEG decoders round differently.


def test_it_says_what_it_did(brink):
    Image.fromarray(PIXELS).save(brink.folder / "p.png")
    message = brink("run", identity(brink, [1, 3, 4, 5]), "-i", "p.png").stderr
    assert all(text in message for text in ["10x6", "resized to 5x4", "RGB from 0 to 255", "NCHW", "--mean_values"])
    assert "--mean_values" not in brink("run", "identity.onnx", "-i", "p.png", "--scale", "255").stderr


@pytest.mark.parametrize("shape", [[1, 784], [1, 64, 8, 8], [5], [1, 3, 4, 8, 8]])
def test_inputs_that_are_no_picture(brink, shape):
    Image.fromarray(PIXELS).save(brink.folder / "p.png")
    brink.refuses("run", identity(brink, shape), "-i", "p.png", saying=["p.png", "expected [N,C,H,W]"])


@pytest.mark.parametrize("name", ["p.jpg", "p.png", "p.bmp", "p.ppm", "p.gif", "p.tga"])
def test_a_picture_cut_short(brink, name):
    path = brink.folder / name
    Image.fromarray(PIXELS).resize((100, 60)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    brink.refuses("run", identity(brink, [6, 10, 3]), "-i", name, saying=[name, "damaged"])
