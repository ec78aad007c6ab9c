"""The `transform` option: language, images and masks, on both paths and across a restore."""

import gzip
import os
import re
import sys

import numpy as np
import pytest
from documents import npy
from kit import ROOT, index, make_tar, run, write
from pictures import error_between, opened, photograph, png_of, saved
from PIL import Image, ImageEnhance, ImageOps
from transform_kit import load, results_across_a_restore

import shardfeed

PHOTO = photograph(1, 120, 90)
PNG, JPEG = saved(PHOTO, "PNG"), saved(PHOTO, "JPEG")
LABELS = np.random.default_rng(0).integers(0, 4, (9, 12), np.uint8).repeat(10, 0).repeat(10, 1)


def image(chain, data=PNG, **options):
    return load({"png": data}, f"png | {chain}", **options)[0]["png"]


@pytest.mark.parametrize(
    "chain, column, words",
    [
        ("jpg | resise(3)", 7, "no operation 'resise'; did you mean `resize`"),
        ("jpg | RandomResizedCrop(3)", 7, "did you mean `random_resized_crop`"),
        ("jpg | resize(3, interpolaton=bicubic)", 17, "did you mean `interpolation`"),
        ("jpg | resize(3, cubic)", 17, "one of nearest|bilinear"),
        ("jpg | resize", 7, "`size` is missing"),
        ("jpg | resize(0)", 14, "from 1 to 65536"),
        ("jpg | resize(3, size=4)", 17, "given twice"),
        ("jpg | invert(1, 2)", 14, "one too many"),
        ("jpg | resize(3", 15, "a ',' or a ')'"),
        ("jpg | resize(3) chw", 17, "a '|'"),
        ("jpg |", 6, "an operation should be here"),
        ("resize(3)", 1, "starts with a field"),
        ("é = json | get('a)", 16, "no closing quote"),
        ("json | resize(3)", 8, "takes an image, but would get JSON"),
        ("jpg | get(a)", 7, "takes JSON"),
        ("jpg | normalize(clip) | invert", 25, "move it further left"),
        ("jpg | random_erasing | resize(3)", 24, "move it further left"),
        ("jpg | normalize(clip, p=0.5)", 7, "cannot be left to chance"),
        ("jpg | random_apply([invert, chw])", 29, "cannot be left to chance"),
        ("jpg | random_apply([invert, blur])", 29, "no operation 'blur'"),
        ("jpg | invert(p=2)", 14, "from 0 to 1"),
        ("jpg | to_dtype(int64)", 16, "name the field in `masks`"),
        ("jpg | invert | copies(2)", 16, "put it first"),
        ("jpg | gaussian_blur(4)", 21, "an odd number"),
        ("jpg | timm_rand_augment(rand-x1)", 25, "as in rand-m9"),
        ("jpg | resize(" + "[" * 40, 29, "nested more than 16 deep"),
    ],
)
def test_a_mistake_is_reported_with_its_column_when_the_loader_opens(chain, column, words):
    with pytest.raises(shardfeed.UsageError, match=f"column {column}: .*{re.escape(words)}"):
        shardfeed.Loader("absent.tar", transform=chain)


def test_transforms_must_fit_the_other_options():
    for options, words in [
        ({"transform": ["jpg | invert", "jpg | chw"]}, "two transforms make the field 'jpg'"),
        ({"transform": "png | chw", "fields": "jpg"}, "`fields` leaves out"),
        ({"transform": "png | resize(3)", "masks": "png"}, "a mask follows its image"),
        ({"transform": lambda image: image}, "needs its field"),
    ]:
        with pytest.raises(shardfeed.UsageError, match=words):
            shardfeed.Loader("absent.tar", **options)


BICUBIC, LANCZOS = Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
PILLOW = {
    "resize(45, bicubic)": lambda i: i.resize((60, 45), BICUBIC),
    "resize(300, lanczos, fit=long)": lambda i: i.resize((300, 225), LANCZOS),
    "resize(50, bicubic, fit=squash)": lambda i: i.resize((50, 50), BICUBIC),
    "resize((40, 40), bicubic, fit=contain)": lambda i: ImageOps.contain(i, (40, 40)),
    "resize(40, bicubic, fit=pad, fill=(255, 0, 0))": lambda i: ImageOps.pad(
        i, (40, 40), color="red"
    ),
    "resize((45, 30), bicubic, fit=cover)": lambda i: ImageOps.fit(i, (30, 45)),
    "resize(77, nearest)": lambda i: i.resize((102, 77), Image.Resampling.NEAREST),
    "horizontal_flip | crop(-5, 100, 30, 40)": lambda i: ImageOps.mirror(i).crop(
        (100, -5, 140, 25)
    ),
    "crop(500, 0, 3, 4)": lambda i: i.crop((0, 500, 4, 503)),
    "invert | vertical_flip | crop(1, 2, 30, 40)": lambda i: ImageOps.flip(ImageOps.invert(i)).crop(
        (2, 1, 42, 31)
    ),
    "rotate(30, bicubic, expand=true)": lambda i: i.rotate(30, BICUBIC, True),
    "adjust_sharpness(3)": lambda i: ImageEnhance.Sharpness(i).enhance(3),
    "adjust_contrast(1.5) | adjust_saturation(0)": lambda i: (
        ImageEnhance.Contrast(i).enhance(1.5).convert("L").convert("RGB")
    ),
    "equalize | posterize(4)": lambda i: ImageOps.posterize(ImageOps.equalize(i), 4),
}


@pytest.mark.parametrize("chain", PILLOW)
def test_an_operation_is_within_1_in_255_of_pillows(chain):
    ours, theirs = image(chain), np.asarray(PILLOW[chain](PHOTO))
    assert ours.shape == theirs.shape
    assert error_between(ours, theirs) < 1


EVERYTHING = (
    "copies(6) | random_resized_crop((37, 43), interpolation=[nearest, bicubic, lanczos]) | "
    "color_jitter(0.4, 0.4, 0.4, 0.3) | gaussian_blur | random_affine(40, shear=9, "
    "interpolation=random) | timm_rand_augment(rand-m9-n4-p1) | trivial_augment_wide | "
    "random_crop(41, 3, padding_mode=reflect) | normalize(imagenet) | "
    "random_erasing(value=random) | to_dtype(float16)"
)


def test_vector_code_and_portable_code_give_the_same_bits():
    make_tar("a.tar", [(f"{i}.jpg", JPEG) for i in range(8)])
    code = (
        "import shardfeed, sys, zlib\n"
        "for sample in shardfeed.Loader('a.tar', transform=sys.argv[1]):\n"
        "    print(*map(zlib.crc32, sample['jpg']))"
    )
    python = os.environ.get("INTERPRETER", sys.executable)
    sums = [
        run(
            "-c", code, f"jpg | {EVERYTHING}", program=python, env={"SHARDFEED_VECTORS": form}
        ).out.split()
        for form in ("avx512", "avx2", "none")
    ]
    assert sums[0] == sums[1] == sums[2] and len(set(sums[0])) == 48


@pytest.mark.parametrize("width, height", [(1, 1), (1, 50), (50, 2)])
def test_the_smallest_images_go_through_every_operation(width, height):
    chain = EVERYTHING.replace("random_resized_crop((37, 43),", "resize(2,").replace(
        "41, 3", "4, 3"
    )
    for sample in load({"png": saved(PHOTO.resize((width, height)), "PNG")}, f"png | {chain}", 9):
        assert {each.shape for each in sample["png"]} == {(4, 4, 3)}


def test_dtypes_and_layouts():
    pixels = np.asarray(PHOTO)
    assert np.array_equal(image("chw"), pixels.transpose(2, 0, 1))
    assert np.array_equal(image("to_dtype(float16)"), pixels.astype(np.float16))
    assert np.allclose(image("to_tensor | hwc"), pixels / 255)
    assert np.allclose(image("normalize(inception)"), pixels / 127.5 - 1, atol=1e-6)
    assert np.array_equal(image("grayscale | chw")[0], PHOTO.convert("L"))
    by_options = image("invert | invert", image_layout="chw", image_dtype="float32")
    assert np.array_equal(by_options, image("normalize(imagenet) | chw"))


def test_arrays_and_numbers_are_converted_without_loss():
    fields = {"npy": npy(np.array([[1, 70000]], np.uint32)), "cls": b"3"}
    (sample,) = load(fields, ["npy | to_dtype(int64) | chw", "cls | to_dtype(float32)"])
    assert (sample["npy"].dtype, sample["npy"].tolist()) == (np.int64, [[[1, 70000]]])
    assert (sample["cls"].dtype, sample["cls"]) == (np.float32, 3)
    with pytest.raises(shardfeed.FormatError, match="uint16 cannot hold 70000, at index 1"):
        load(fields, "npy | to_dtype(uint16)")
    (sample,) = load({"npy": npy(np.asarray(PHOTO))}, "npy | resize(45, bicubic)")
    assert np.array_equal(sample["npy"], image("resize(45, bicubic)"))


def test_each_crop_of_one_decode_is_that_of_the_box_that_it_reports():
    data = saved(photograph(2, 1400, 1000), "JPEG", quality=92)
    chains = [
        "jpg | report_size | random_resized_crop(64, (0.4, 1), interpolation=bicubic) | report_box",
        "small = jpg | copies(3) | random_resized_crop(32, (0.05, 0.4), interpolation=bicubic)"
        " | report_box",
    ]
    (batch,) = load({"jpg": data}, chains, 4, batch_size=4)
    assert batch["jpg.size"].tolist() == [[1000, 1400]] * 4
    crops = zip(
        [batch["jpg"], *batch["small"]], [batch["jpg.box"], *batch["small.box"]], strict=True
    )
    seen = set()
    for images, boxes in crops:
        for ours, (top, left, height, width) in zip(images, boxes.tolist(), strict=True):
            cut = opened(data).crop((left, top, left + width, top + height))
            assert error_between(ours, cut.resize(ours.shape[:2], BICUBIC)) < 1
            seen.add((top, left))
    assert len(seen) == 16


def test_the_option_report_crop_gives_the_box_on_the_stored_image():
    chain = "png | resize(45) | horizontal_flip | crop(5, 10, 20, 30) | vertical_flip"
    assert load({"png": PNG}, chain, report_crop=True)[0]["png.crop"].tolist() == [
        40,
        10,
        60,
        40,
        3,
    ]


def test_draws_belong_to_the_chains_name_and_the_call():
    crop = "random_crop(9) | random_horizontal_flip"
    chains = [f"a = png | {crop}", f"b = png | {crop}", f"c = png | same_draws_as(a) | {crop}"]
    samples = load({"png": PNG}, chains, 6)
    alone = load({"png": PNG}, f"a = png | invert | invert | {crop}", 6)
    for sample, other in zip(samples, alone, strict=True):
        assert np.array_equal(sample["a"], other["a"]) and np.array_equal(sample["a"], sample["c"])
        assert not np.array_equal(sample["a"], sample["b"])
        assert sample["png"] == PNG


def test_the_image_option_serves_the_images_that_no_transform_replaces():
    fields = {"jpg": JPEG, "b.jpg": JPEG, "c.jpg.gz": gzip.compress(JPEG), "raw": JPEG}
    chains = ["small = jpg | resize((4, 5))", "c.jpg.gz | center_crop(3)", "raw | center_crop(3)"]
    (sample,) = load(fields, chains, image="eval:8")
    shapes = [sample[name].shape[:2] for name in [*fields, "small"]]
    assert shapes == [(8, 8), (8, 8), (3, 3), (3, 3), (4, 5)]


@pytest.mark.parametrize("chain, fields", [("jpg;png", None), ("jpg", "jpg;png")])
def test_alternatives_make_one_column(chain, fields):
    make_tar("a.tar", [("0.jpg", JPEG), ("1.png", PNG), ("2.txt", b"no image")])
    options = {"transform": f"{chain} | resize((5, 6))", "fields": fields, "batch_size": 3}
    with pytest.warns(shardfeed.DataWarning, match="'jpg'|jpg;png"):
        (batch,) = shardfeed.Loader("a.tar", on_error="warn", **options)
    assert batch["jpg"].shape == (2, 5, 6, 3) and "png" not in batch


def test_a_result_beyond_max_pixels_is_refused():
    with pytest.raises(shardfeed.LimitError, match="would be 80000 by 60000 pixels"):
        image("resize(60000)")
    assert image("resize(60000) | center_crop(5)").shape == (5, 5, 3)


MASKS = {
    "grey": ("png", saved(Image.fromarray(LABELS), "PNG")),
    "palette": ("png", saved(Image.fromarray(LABELS).convert("P"), "PNG")),
    "deep": ("png", png_of([row.astype(">u2").tobytes() for row in LABELS], 120, 16, 0)),
    "half-size": ("png", saved(Image.fromarray(LABELS[::2, ::2]), "PNG")),
    "array": ("npy", npy(LABELS.astype(np.int32))),
}
MOVES = (
    "random_resize(60, 200, nearest) | random_crop(99, pad_if_needed=true, fill=255) | "
    "random_horizontal_flip | random_apply([random_rotation(30, fill=255)]) | "
    "random_choice([vertical_flip, pad(0)])"
)


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_moves_with_its_image_and_keeps_its_values(kind):
    extension, mask = MASKS[kind]
    name = f"a.{extension}"
    fields = {name: mask, "png": saved(Image.fromarray(LABELS), "PNG")}
    chains = [f"png | {MOVES} | invert", f"{name} | to_dtype(int64)"]
    (batch,) = load(fields, chains, 12, masks=name, mask_fill=255, batch_size=12)
    assert batch[name].dtype == np.int64 and set(np.unique(batch[name])) == {0, 1, 2, 3, 255}
    assert np.array_equal(batch[name], 255 - batch["png"][..., 0])


def test_a_mask_follows_the_image_option_and_the_copies_of_a_chain():
    fields = {
        "jpg": saved(Image.fromarray(LABELS * 80), "JPEG", quality=99),
        "png": MASKS["grey"][1],
    }
    (batch,) = load(fields, None, 8, image="train:64", masks="png", batch_size=8)
    assert np.mean(np.rint(batch["jpg"][..., 0] / 80) == batch["png"]) > 0.9
    (sample,) = load(fields, "jpg | copies(2) | rand_augment(0) | random_crop(30)", masks="png")
    for pixels, labels in zip(sample["jpg"], sample["png"], strict=True):
        assert np.array_equal(np.rint(pixels[..., 0] / 80), labels)


def test_a_mask_that_cannot_follow_is_an_error():
    fields = {"jpg": JPEG, "png": saved(Image.fromarray(LABELS.T), "PNG")}
    with pytest.raises(
        shardfeed.FormatError, match="mask is 90 by 120, but its image is 120 by 90"
    ):
        load(fields, "jpg | resize(9)", masks="png")
    with pytest.raises(shardfeed.UsageError, match="uint8, which cannot hold `mask-fill` -100"):
        load(fields, "jpg | resize(9)", masks="png", mask_fill=-100)


@pytest.mark.filterwarnings("error")
def test_a_field_that_looks_like_a_mask_gets_one_warning():
    fields = {"jpg": JPEG, "png": MASKS["palette"][1]}
    with pytest.warns(shardfeed.DataWarning, match="'png' looks like a mask") as caught:
        load(fields, None, 9, image="train:32")
    assert len(caught) == 1
    assert load(fields, None, image="train:32", masks="none")
    assert load(fields, "png | resize(32, nearest)")
    assert load({"jpg": JPEG, "png": PNG}, None, image="train:32")


def test_a_dataset_of_a_spec_has_its_own_transforms():
    make_tar("a.tar", [("0.jpg", JPEG), ("0.json", b'{"caption": "one"}')])
    make_tar("b.tar", [("1.png", PNG), ("1.json", b'{"alt": "two"}'), ("1.seg", MASKS["grey"][1])])
    index("a.tar", "a.json")
    index("b.tar", "b.json")
    text = (
        "exhausted: continue\ndatasets:\n- shards: a.EXT\n  weight: 1\n"
        "- shards: b.EXT\n  weight: 1\n  masks: seg\n"
        "  transform:\n  - txt = json | get(alt)\n  - jpg = png | center_crop(4)\n"
    )
    chains = ["txt = json | get(caption)", "jpg | center_crop(6)"]
    for extension in "tar", "json":
        spec = write("s.yaml", text.replace("EXT", extension))
        found = {each["txt"]: each for each in shardfeed.Loader(spec, transform=chains)}
        assert [found[name]["jpg"].shape for name in ("one", "two")] == [(6, 6, 3), (4, 4, 3)]
        assert np.array_equal(found["two"]["seg"], LABELS[43:47, 58:62])
    assert "two" in [sample.get("txt") for sample in shardfeed.Loader(spec)]
    write("s.yaml", text.replace("EXT", "tar").replace("get(", "gte("))
    for command in "ls", "check":
        assert re.search(r"s.yaml.*9.*column 14: .*`get`", run(command, "s.yaml", status=2).err)


@pytest.mark.parametrize("source, ranks", [("a.tar", 1), ("m.json", 1), ("m.json", 3)])
def test_a_restored_run_has_the_same_results_on_any_threads_and_ranks(source, ranks):
    fields = {"jpg": JPEG, "png": MASKS["grey"][1], "json": b'["a", "b", "c"]'}
    index(make_tar("a.tar", [(f"{i}.{n}", data) for i in range(24) for n, data in fields.items()]))
    options = {
        "transform": [f"jpg | {EVERYTHING}", "json | random_item"],
        "masks": "png",
        "shuffle": "window",
    }

    def results(batches):
        return {
            key: (batch["jpg"][5][i].tobytes(), batch["png"][5][i].tobytes(), batch["json"][i])
            for batch in batches
            for i, key in enumerate(batch["__key__"])
        }

    whole = results(shardfeed.Loader(source, batch_size=6, threads=1, **options))
    found = results_across_a_restore(results, source, ranks, options)
    assert found == whole and len(whole) == 24


def test_the_command_shows_the_results_of_chains():
    make_tar("a.tar", [("0.jpg", PNG), ("0.png", MASKS["grey"][1]), ("0.json", b'{"a": [1, 2]}')])
    options = ["--transform", "jpg | copies(2) | normalize(clip) | chw | to_dtype(bfloat16)"]
    options += ["--transform", "n = json | get(a) | array(int8)", "--masks", "png"]
    lines = run("inspect", "a.tar", *options).out.splitlines()
    assert {"jpg.1\tbfloat16\t[3, 90, 120]", "png.0\tuint8\t[90, 120]", "n\tint8\t[2]"} <= set(
        lines
    )
    run("preview", "a.tar", *options, "-o", "sheet.png")
    sheet = np.asarray(Image.open("sheet.png"))
    assert error_between(sheet[4:94, 4:124], PHOTO) < 1
    assert len(np.unique(sheet[98:188, 4:124].reshape(-1, 3), axis=0)) == 4


def test_the_manual_lists_every_operation_as_the_help_does():
    signatures = re.findall(r"^  (\w+\(.*\))$", run("help", "transforms").out, re.M)
    page = (ROOT / "docs/transforms.md").read_text()
    assert len(signatures) > 50 and [each for each in signatures if f"`{each}`" not in page] == []


@pytest.mark.parametrize("chain", ["txt | text", "json | get(b)", "json | get(a) | random_item"])
def test_what_a_sample_lacks_is_an_error_of_its_fields_and_not_of_storage(chain):
    with pytest.raises(shardfeed.FieldError):
        list(shardfeed.Loader(make_tar("a.tar", [("a.json", b'{"a": []}')]), transform=chain))


def test_a_mask_that_no_sample_has_is_warned_of():
    files = [(f"a.{name}", saved(photograph(0, 8, 8), "PNG")) for name in ("jpg", "png")]
    options = {"transform": "jpg | random_horizontal_flip", "masks": "png,mask"}
    with pytest.warns(shardfeed.DataWarning, match="`masks` names a field that none"):
        list(shardfeed.Loader(make_tar("a.tar", files), **options))


def test_two_chains_may_read_one_field_under_different_names():
    (sample,) = load({"png": PNG}, ["jpg;png | resize((4, 4))", "png | resize((8, 8))"])
    assert (sample["jpg"].shape, sample["png"].shape) == ((4, 4, 3), (8, 8, 3))


def test_same_draws_as_follows_a_series_of_chains():
    starts = ["c = png | same_draws_as(b)", "b = png | same_draws_as(a)", "a = png"]
    for each in load({"png": PNG}, [f"{start} | random_crop(9)" for start in starts], count=4):
        assert np.array_equal(each["a"], each["b"]) and np.array_equal(each["a"], each["c"])


@pytest.mark.parametrize("name", ["typo", "a"])
def test_same_draws_as_must_lead_to_a_chain_with_its_own_draws(name):
    with pytest.raises(shardfeed.UsageError, match=f"`same_draws_as` names '{name}'"):
        load({"png": PNG}, f"a = png | same_draws_as({name}) | random_crop(9)")


def test_random_order_refuses_operations_that_work_in_only_one_order():
    with pytest.raises(shardfeed.UsageError, match="`invert` cannot follow"):
        image("random_order([invert, random_erasing])")


def test_copies_are_each_fitted_to_their_bucket():
    options = {"buckets": "6x8,8x6", "length": "width(png) / height(png)", "batch_size": 1}
    (batch,) = load({"png": PNG}, "png | copies(2) | invert", **options)
    assert [copy.shape for copy in batch["png"]] == [(1, 6, 8, 3)] * 2


@pytest.mark.parametrize("opens", [shardfeed.Loader, shardfeed.Dataset])
def test_a_python_step_gets_a_pillow_image_whatever_a_spec_says_of_images(opens):
    options = {"image-layout": "chw", "image-dtype": "float32", "fields": "jpg;png"}
    manifest = index(make_tar("a.tar", [("0.png", PNG)]))
    spec = {"options": options, "datasets": [{"shards": manifest}]}
    (sample,) = opens(spec, transform={"png;jpg": lambda picture: picture.rotate(180)})
    assert np.array_equal(sample["jpg"], np.asarray(PHOTO)[::-1, ::-1])
