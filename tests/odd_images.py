"""The images that scraping brings in: other formats, odd containers and odd metadata."""

import functools
import struct
import zlib

import numpy as np
from pictures import photograph, png_chunk, saved
from PIL import Image

PHOTO = photograph(0, 37, 21)
ALPHA = Image.merge("RGBA", (*PHOTO.split(), photograph(1, 37, 21).convert("L")))
PIXELS = np.asarray(PHOTO)
JPEG, PNG = saved(PHOTO, "JPEG"), saved(PHOTO, "PNG")


def bmp_of(data, bits, compression=0, extra=b"", width=6, height=3, colors=0, header_size=40):
    """`extra` is the rest of a longer header, the masks or the palette."""
    header = struct.pack(
        "<IiiHHI12xII", header_size, width, height, 1, bits, compression, colors, 0
    )
    return b"BM" + struct.pack("<8xI", 54 + len(extra)) + header + extra + data


def bmps():
    noise = PIXELS.tobytes()
    palette = noise[100:164]
    masks = struct.pack("<4I", 0xFF000000, 0xFF0000, 0xFF00, 0xFF)
    os2 = b"BM" + struct.pack("<8xIIHHHH", 74, 12, 6, 3, 1, 4) + palette[:48] + noise[:12]
    return {
        **{f"bmp-{mode}": saved(PHOTO.convert(mode), "BMP") for mode in ["RGB", "L", "P", "1"]},
        "bmp-32": saved(ALPHA, "BMP"),
        "bmp-555": bmp_of(noise[:36], 16),
        "bmp-565": bmp_of(noise[:36], 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        "bmp-alpha": bmp_of(noise[:72], 32, 3, masks.ljust(84, b"\0"), header_size=124),
        "bmp-top-down": bmp_of(noise[:60], 24, height=-3),
        "bmp-4": bmp_of(noise[:12], 4, extra=palette),
        "bmp-os2": os2,
        "bmp-runs8": bmp_of(b"\2\5\0\3\1\2\3\0\1\7\0\0\6\4\0\0\6\2\0\1", 8, 1, palette, colors=16),
        "bmp-runs4": bmp_of(b"\2\x51\0\4\x12\x34\0\0\6\x9a\0\0\6\2\0\1", 4, 2, palette),
    }


def tiff_of(blocks, tags, order="<", tiled=False):
    """A TIFF of PHOTO's size, with these strips or tiles. Every tag is a list of LONGs."""
    tags = {256: [PHOTO.width], 257: [PHOTO.height], 259: [1], **tags}
    offsets_tag, sizes_tag = (324, 325) if tiled else (273, 279)
    tags[offsets_tag] = tags[sizes_tag] = sizes = list(map(len, blocks))
    arrays_at = 14 + 12 * len(tags)
    blocks_at = arrays_at + sum(4 * len(values) for values in tags.values() if len(values) > 1)
    tags[offsets_tag] = [blocks_at + sum(sizes[:i]) for i in range(len(sizes))]
    entries = arrays = b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else arrays_at + len(arrays)
        entries += struct.pack(order + "HHII", tag, 4, len(values), value)
        arrays += struct.pack(f"{order}{len(values)}I", *values) if len(values) > 1 else b""
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(tags))
    return header + entries + bytes(4) + arrays + b"".join(blocks)


def tiffs():
    rgb = {258: [8] * 3, 262: [2], 277: [3]}
    padded = np.pad(PIXELS, [(0, 11), (0, 11), (0, 0)])
    tiles = [padded[y : y + 16, x : x + 16].tobytes() for y in (0, 16) for x in (0, 16, 32)]
    grey, wide = PIXELS[..., 1], PIXELS.astype(np.int32) * 3 - 100
    nibbles = grey[:, :19].tobytes()
    modes = ["RGB", "RGBA", "L", "LA", "P", "1", "CMYK"]
    return {
        **{f"tiff-{mode}": saved(ALPHA.convert(mode), "TIFF") for mode in modes if mode != "P"},
        "tiff-P": saved(PHOTO.quantize(50), "TIFF"),
        **{
            f"tiff-{name}": saved(PHOTO, "TIFF", compression=name)
            for name in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]
        },
        "tiff-fax": saved(PHOTO.convert("1"), "TIFF", compression="group4"),
        "tiff-ycbcr": saved(PHOTO.convert("YCbCr"), "TIFF", compression="tiff_lzw"),
        "tiff-ycbcr-jpeg": saved(PHOTO.convert("YCbCr"), "TIFF", compression="jpeg"),
        "tiff-pages": saved(PHOTO, "TIFF", save_all=True, append_images=[ALPHA]),
        "tiff-tiles": tiff_of(tiles, rgb | {322: [16], 323: [16]}, tiled=True),
        "tiff-planes": tiff_of([PIXELS[..., c].tobytes() for c in range(3)], rgb | {284: [2]}),
        "tiff-premultiplied": tiff_of(
            [ALPHA.tobytes()], {258: [8] * 4, 262: [2], 277: [4], 338: [1]}
        ),
        "tiff-inverted": tiff_of([grey.tobytes()], {258: [8], 262: [0]}),
        "tiff-4": tiff_of([nibbles], {258: [4], 262: [1]}),
        "tiff-16": tiff_of(
            [(grey.astype(">u2") * 3).astype(">u2").tobytes()], {258: [16], 262: [1]}, ">"
        ),
        "tiff-48": tiff_of([(PIXELS.astype("<u2") * 251).tobytes()], rgb | {258: [16] * 3}),
        "tiff-int": saved(Image.fromarray(wide[..., 0].copy()), "TIFF"),
        "tiff-float": saved(Image.fromarray((wide[..., 0] / 1.7).astype(np.float32)), "TIFF"),
    }


def gifs():
    plain = saved(PHOTO, "GIF", interlace=False)
    keyed = saved(PHOTO.quantize(20), "GIF", transparency=3)

    def inset(data):
        frame = data.index(b",\0\0\0\0%\0\x15\0")
        return data[:6] + b"\x32\0\x15\0" + data[10:frame] + b",\5\0\2\0" + data[frame + 5 :]

    frame = plain.index(b",\0\0\0\0%\0\x15\0")
    return {
        "gif": plain,
        "gif-interlaced": saved(PHOTO, "GIF"),
        "gif-grey": saved(PHOTO.convert("L"), "GIF"),
        "gif-animated": saved(PHOTO, "GIF", save_all=True, append_images=[PHOTO.rotate(90)]),
        "gif-inset": inset(plain),
        "gif-inset-transparent": inset(keyed),
        "gif-stray-byte": plain[:frame] + b"\0" + plain[frame:],
        "gif-no-trailer": plain[:-2],
    }


def animated_webps():
    bordered = Image.new("RGBA", (50, 30))
    bordered.paste(ALPHA, (6, 4))
    return {
        f"webp-{name}": saved(
            first, "WEBP", save_all=True, append_images=[first.rotate(90)], lossless=name == "inset"
        )
        for name, first in {"opaque": PHOTO, "alpha": ALPHA, "inset": bordered}.items()
    }


def with_chunks(before=b"", after=b"", png=PNG):
    """The PNG with more chunks before and after its pixels."""
    return png[:33] + before + png[33:-12] + after + png[-12:]


def odd_containers():
    rows = b"".join(b"\0" + row.tobytes() for row in np.tile(PIXELS[:7], (3, 1, 1)))
    small_window = b"\x08\x1d" + zlib.compress(rows)[2:]
    return {
        "jpeg-trailer-for-end": JPEG[:-2] + b"\0\0camera trailer" * 4,
        "png-small-window": PNG[:33] + png_chunk(b"IDAT", small_window) + PNG[-12:],
        "png-unknown-critical-chunk": with_chunks(png_chunk(b"ABCD", b"x")),
        "png-digit-in-chunk-name": with_chunks(png_chunk(b"mk1x", b"x")),
        "png-no-end": PNG[:-12],
    }


@functools.cache
def other_forms():
    """Each name and its file, all of which Pillow reads."""
    return bmps() | tiffs() | gifs() | animated_webps() | odd_containers()


EXIF, XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
XMP_6 = b'<a tiff:Orientation="6"/>'


def exif_of(*entries, order="<"):
    """A TIFF header whose orientation tags are each (type, count, struct format, values...)."""
    tags = values = b""
    for kind, count, form, *numbers in entries:
        value = struct.pack(order + form, *numbers)
        if len(value) > 4:
            offset = 14 + 12 * len(entries) + len(values)
            values, value = values + value, struct.pack(order + "I", offset)
        tags += struct.pack(order + "HHI4s", 0x112, kind, count, value)
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(entries))
    return header + tags + bytes(4) + values


def with_segments(*segments):
    return (
        JPEG[:2]
        + b"".join(b"\xff\xe1" + struct.pack(">H", len(x) + 2) + x for x in segments)
        + JPEG[2:]
    )


def webp_with_xmp():
    size = (PHOTO.width - 1).to_bytes(3, "little") + (PHOTO.height - 1).to_bytes(3, "little")
    body = b"WEBPVP8X\x0a\0\0\0\4\0\0\0" + size + saved(PHOTO, "WEBP")[12:]
    body += b"XMP " + struct.pack("<I", len(XMP_6) + 1) + XMP_6 + b" "
    return b"RIFF" + struct.pack("<I", len(body)) + body


def orientations():
    """Each name, its file, and whether a recent Pillow finds orientation 6 in it, rather than 1."""
    one, six = (3, 1, "H", 1), (3, 1, "H", 6)
    exif = exif_of(six)
    numbers = {
        "long": (4, 1, "I", 6),
        "fraction": (5, 1, "II", 12, 2),
        "signed-byte": (6, 1, "b", 6),
        "float": (11, 1, "f", 6),
        "double": (12, 1, "d", 6),
        "three-shorts": (3, 3, "HHH", 6, 1, 1),
    }
    profile = b"Raw profile type exif\0\0" + zlib.compress(
        b"\nexif\n 32\n" + (EXIF + exif).hex("\n", 9).encode()
    )
    png_xmp = png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(XMP_6))
    turned = {
        **{
            name: with_segments(EXIF + exif_of(entry, order=">")) for name, entry in numbers.items()
        },
        "doubled-prefix": with_segments(EXIF * 2 + exif),
        "split": with_segments(EXIF + exif[:12], EXIF + exif[12:]),
        "last-tag": with_segments(EXIF + exif_of(one, six)),
        "xmp": with_segments(XMP + XMP_6),
        "xmp-element": with_segments(
            EXIF + exif_of(), XMP + b"<tiff:Orientation>6</tiff:Orientation>"
        ),
        "png-late": with_chunks(after=png_chunk(b"eXIf", exif)),
        "png-text": with_chunks(png_chunk(b"tEXt", b"exif\0" + exif)),
        "png-hex": with_chunks(png_chunk(b"zTXt", profile)),
        "png-xmp": with_chunks(after=png_xmp),
        "webp-xmp": webp_with_xmp(),
        "tiff": saved(PHOTO, "TIFF", tiffinfo={0x112: 6}),
        "tiff-xmp": saved(PHOTO, "TIFF", tiffinfo={700: XMP_6}),
    }
    upright = {
        "exif-before-xmp": with_segments(EXIF + exif_of(one), XMP + XMP_6),
        "byte": with_segments(EXIF + exif_of((1, 1, "B", 6))),
        "out-of-range": with_segments(EXIF + exif_of((4, 1, "I", 0x10006))),
    }
    return [(name, data, name in turned) for name, data in (turned | upright).items()]
