import io
import struct
import zlib

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image, ImageOps
from small_models import identity

from support import assert_close, save_onnx

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)


def fitted(brink, picture, shape, dtype=np.float32, name="p.png", flags=(), **options):
    picture.save(brink.folder / name, **options)
    return brink.run(identity(brink, shape, dtype), name, *flags)["y"]


def all_fitted(brink, files, shape, dtype=np.float32):
    """Reads many files in one run, each into an input of its own."""
    names = [f"x{i}" for i in range(len(files))]
    nodes = [make_node("Identity", [name], [f"{name}.out"]) for name in names]
    outputs = [f"{name}.out" for name in names]
    model = save_onnx(brink.folder / "many.onnx", nodes, dict.fromkeys(names, (dtype, shape)), outputs)
    feed = [word for name, file in zip(names, files, strict=True) for word in ("-i", f"{name}={file}")]
    return list(brink.run(model, *feed[1:]).values())


def from_bytes(brink, content, shape, dtype=np.float32):
    (brink.folder / "picture").write_bytes(content)
    return brink.run(identity(brink, shape, dtype), "picture")["y"]


def png_bytes(levels, size=None):
    """Of [H,W,C] levels. Pillow cannot write 16-bit colour."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBB3x", *(size or (width, height)), 8 * levels.itemsize, [0, 4, 2, 6][channels - 1])
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in levels)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg_bytes(**options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).resize((100, 60)).save(file, "JPEG", **options)
    return file.getvalue()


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


MODES = {
    "png": ["1", "L", "LA", "P", "RGB", "RGBA"],
    "jpg": ["L", "RGB", "CMYK"],
    "bmp": ["1", "L", "P", "RGB"],
    "gif": ["L", "P"],
    "pnm": ["1", "L", "RGB"],
    "tga": ["L", "LA", "P", "RGB", "RGBA"],
}


@pytest.mark.parametrize("wanted", ["L", "RGB", "RGBA"])
def test_every_mode_of_every_format(brink, wanted):
    picture = Image.fromarray(np.dstack([PIXELS, PIXELS[::-1, :, 0]]))
    files = []
    for extension, modes in MODES.items():
        for mode in modes:
            files.append(brink.folder / f"{mode}.{extension}")
            (picture if "A" in mode else picture.convert("RGB")).convert(mode).save(files[-1])
    for name, mode, options in [
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("runs.tga", "RGB", {"compression": "tga_rle"}),
        ("clear.png", "P", {"transparency": 3}),
        ("clear.gif", "P", {"transparency": 3}),
        ("film.gif", "P", {"save_all": True, "append_images": [picture.rotate(180)]}),
        ("two_bits.png", "P", {"bits": 2}),
    ]:
        files.append(brink.folder / name)
        picture.convert("RGB").quantize(4).convert(mode).save(files[-1], **options)
    for file, result in zip(files, all_fitted(brink, files, [6, 10, len(wanted)]), strict=True):
        with Image.open(file) as stored:
            assert np.array_equal(result.squeeze(), stored.convert(wanted)), file.name


def test_an_interlaced_gif_on_a_larger_screen(brink):
    file = io.BytesIO()
    Image.fromarray(PIXELS).resize((20, 19)).save(file, "GIF", interlace=True)
    content = file.getvalue()[:6] + struct.pack("<HH", 23, 21) + file.getvalue()[10:]
    assert np.array_equal(from_bytes(brink, content, ["h", "w", 3]), Image.open(io.BytesIO(content)).convert("RGB"))


def test_a_tga_that_starts_at_the_top_right(brink):
    content = struct.pack("<2xB9xHHBB", 2, 10, 6, 24, 0x30) + PIXELS[:, ::-1, ::-1].tobytes()
    assert np.array_equal(from_bytes(brink, content, [6, 10, 3]), PIXELS)


DEEP = np.random.default_rng(2).integers(0, 65536, (6, 10, 4), np.uint16)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.uint16, DEEP),
        (np.int32, DEEP),
        (np.float32, DEEP / 257),
        (np.uint8, np.rint(DEEP / 257)),
        (np.int8, np.rint(DEEP / 257) - 128),
    ],
)
def test_sixteen_bits(brink, dtype, expected):
    contents = {
        "rgba.png": png_bytes(DEEP),
        "rgb.png": png_bytes(DEEP[..., :3]),
        "rgb.ppm": b"P6 10 6 65535\n" + DEEP[..., :3].astype(">u2").tobytes(),
        "gray.png": png_bytes(DEEP[..., :1]),
        "gray_alpha.png": png_bytes(DEEP[..., :2]),
        "gray.pgm": b"P5 10 6 65535\n" + DEEP[..., 0].astype(">u2").tobytes(),
    }
    for name, content in contents.items():
        (brink.folder / name).write_bytes(content)
    for name, result in zip(contents, all_fitted(brink, contents, [6, 10, 3], dtype), strict=True):
        assert_close(result, expected[..., [0, 0, 0] if "gray" in name else [0, 1, 2]].astype(dtype), 0)


def test_a_depth_map_keeps_its_values(brink):
    depth = Image.fromarray(DEEP[..., 0] // 2)
    assert np.array_equal(fitted(brink, depth, [6, 10], flags=["--input", "x{u16}"]), depth)
    smaller = fitted(brink, depth, [4, 7], np.int16)
    assert np.abs(smaller - np.asarray(depth.convert("F").resize((7, 4), Image.BILINEAR))).max() <= 0.51
    assert 'x{u16}" gives its own values' in brink("run", identity(brink, [6, 10]), "-i", "p.png").stderr
    assert "rounded to the 8 bits" in brink("run", identity(brink, [6, 10], np.uint8), "-i", "p.png").stderr
    Image.fromarray(DEEP[..., 0]).save(brink.folder / "p.png")
    brink.refuses("run", identity(brink, [6, 10], np.int16), "-i", "p.png", saying=[str(DEEP[..., 0].max()), "i16"])


@pytest.mark.parametrize(
    ("content", "dtype", "expected"),
    [
        (b"P2\r\n# typed\r\n3 2 15\r\n0 1 2 # more\r\n\t5 10 15\r\n", np.uint8, [0, 17, 34, 85, 170, 255]),
        (b"P1 3 2 010\n1 1 0", np.uint8, [255, 0, 255, 0, 0, 255]),
        (b"P5\r\n3 2\r\n255\r\n\1\2\3\4\5\6", np.uint8, [1, 2, 3, 4, 5, 6]),
        (b"P5 3 2 255\n\n #\r\5\6", np.uint8, [10, 32, 35, 13, 5, 6]),
        (b"P2 3 2 1020 0 4 8 12 1000 1020", np.uint16, [0, 4, 8, 12, 1000, 1020]),
        (b"P2 3 2 1020 0 4 8 12 1000 1020", np.float32, [0, 1, 2, 3, 250, 255]),
    ],
)
def test_netpbm(brink, content, dtype, expected):
    assert from_bytes(brink, content, [2, 3], dtype).ravel().tolist() == expected


def test_jpeg_as_cameras_write_it(brink):
    exif = Image.Exif()
    exif[0x112] = 6
    whole = jpeg_bytes(exif=exif)
    tables, scan = whole.index(b"\xff\xc4"), whole.index(b"\xff\xda")
    contents = {
        "fill_byte.jpg": whole[:2] + b"\xff" + whole[2:],
        "motion_frame.jpg": whole[:tables] + whole[scan:],
        "stray_bytes.jpg": whole[:tables] + b"\0\0" + whole[tables:],
        "trailer.jpg": whole + b"a video follows",
    }
    for name, content in contents.items():
        (brink.folder / name).write_bytes(content)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(whole)))
    for name, result in zip(contents, all_fitted(brink, contents, ["h", "w", 3]), strict=True):
        assert np.array_equal(result, expected), name


@pytest.mark.parametrize("shape", [[1, 1, 6, 10], [1, 6, 10, 1], ["n", 6, 10], [6, 10]])
def test_gray(brink, shape):
    picture = Image.fromarray(PIXELS)
    assert np.array_equal(fitted(brink, picture, shape).squeeze(), picture.convert("L"))


def test_signed_bytes_are_centred(brink):
    assert_close(
        fitted(brink, Image.fromarray(PIXELS), [6, 10, 3], np.int8), (PIXELS.astype(int) - 128).astype(np.int8)
    )


def worst_against_pillow(brink, sizes):
    rng = np.random.default_rng(1)
    pictures = [Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8)) for width, height in sizes]
    files = [brink.folder / f"{i}.bmp" for i in range(len(sizes))]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file)
    results = all_fitted(brink, files, [224, 224, 3])
    expected = [picture.resize((224, 224), Image.BILINEAR) for picture in pictures]
    return np.abs(np.stack(results) - np.stack(expected)).max()


def test_resizing_is_pillows(brink):
    sides = [1, 2, 3, 111, 112, 223, 224, 225, 300, 333, 447, 448, 449, 500, 672, 700]
    sizes = [*zip(sides, reversed(sides), strict=True), *zip(sides, sides, strict=True), (20000, 3), (3, 20000)]
    assert worst_against_pillow(brink, sizes) <= 1


def test_one_open_size_keeps_proportions(brink):
    assert fitted(brink, Image.fromarray(PIXELS), [1, 3, 12, "w"]).shape == (1, 3, 12, 20)


@pytest.mark.parametrize(("shape", "levels"), [(["h", "w", 3], 0), ([5, 8, 3], 1)])
def test_exif_orientation(brink, shape, levels):
    files = [brink.folder / f"{turn}.{extension}" for turn in range(10) for extension in ("jpg", "png")]
    for file in files:
        exif = Image.Exif()
        exif[0x112] = int(file.stem)
        exif.endian = "<>"[int(file.stem) % 2]
        Image.fromarray(PIXELS).save(file, exif=exif)
    for file, result in zip(files, all_fitted(brink, files, shape), strict=True):
        with Image.open(file) as stored:
            upright = ImageOps.exif_transpose(stored)
        expected = np.asarray(upright.resize((8, 5), Image.BILINEAR) if levels else upright)
        assert result.shape == expected.shape
        assert np.abs(result - expected).max() <= levels, file.name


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


def test_a_png_may_be_damaged_only_after_its_rows(brink):
    whole = png_bytes(PIXELS)
    for content in (whole[:-4] + bytes(4), whole[:-12]):
        assert np.array_equal(from_bytes(brink, content, [6, 10, 3]), PIXELS)
    (brink.folder / "p.png").write_bytes(whole[:-16] + bytes(4) + whole[-12:])
    brink.refuses("run", identity(brink, [6, 10, 3]), "-i", "p.png", saying="CRC")


def test_pictures_that_would_be_made_up_or_fill_the_memory(brink):
    whole, progressive = jpeg_bytes(), jpeg_bytes(progressive=True)
    size_at, last_scan = whole.index(b"\xff\xc0") + 5, progressive.rindex(b"\xff\xda")
    for content, saying in [
        (whole[:-300] + whole[-2:], "damaged"),
        (progressive[:last_scan], "damaged"),
        (whole[:size_at] + struct.pack(">HH", 65000, 65000) + whole[size_at + 4 :], "65000x65000 is outside the limit"),
        (png_bytes(PIXELS, (20000, 20000)), "20000x20000 is outside the limit"),
        (png_bytes(PIXELS, (10, 7)), "damaged"),
        (b"BM" + struct.pack("<I4xIIHHHH", 36, 32, 12, 1, 1, 1, 1) + bytes(10), "OS/2"),
        (b"P5 2000000 1 255\n", "outside the limit"),
        (b"P5 0 1 255\n", "outside the limit"),
        (b"P2 2 1 0 0 0", "largest value"),
        (b"P2 2 1 9 3 10", "it holds 10"),
        (b"P2 2 1 9 3 0.5", "'0.5'"),
        (b"P2 2 1 9 1 2 3", "more values"),
    ]:
        (brink.folder / "bad").write_bytes(content)
        brink.refuses("run", identity(brink, [6, 10, 3]), "-i", "bad", saying=["bad: ", saying])
