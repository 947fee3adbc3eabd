"""The sizes of the tensors that an image processor or a feature extractor makes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxlint.bundles.hugging_face.files import Files, Stated, stated
from onnxlint.bundles.hugging_face.json_files import Entry

_LARGEST = 2**31
# A multiple of every usual stride, so that only a model that wants squares refuses it.
_WIDER_BY = 64
# With any of these, the size that is stated is not that of the tensor.
_TILING = ("do_image_splitting", "max_image_size", "max_pixels", "image_grid_pinpoints", "max_num_patches")


class Made(NamedTuple):
    """Sizes along some axes of an input, which are counted from the last."""

    input: str
    ranks: tuple[int, ...]
    sizes: Mapping[int, Stated]
    wording: str
    """Completes "the preprocessor makes ..."."""
    is_certain: bool = True
    """False where only some data, or a default of the processor's class, brings these sizes about."""


def made_by_preprocessor(files: Files) -> list[Made]:
    own, combined = files.json("preprocessor_config.json"), files.json("processor_config.json")
    images, audio = combined["image_processor"] or own, combined["feature_extractor"] or own
    made = [*_images(images), *_colours(images), *_audio(audio)]
    return [item for item in made if all(size.value < _LARGEST for size in item.sizes.values())]


def _images(config: Entry) -> Iterator[Made]:
    if tiling := next((config[name] for name in _TILING if config[name].raw), None):
        tiling.refuse("cuts images into pieces in a way that depends on the processor's class")
        return
    size, crop, padded = config["size"], config["crop_size"], config["pad_size"]
    pads = config["do_pad"].of(bool)
    if pads and isinstance(padded.raw, dict):
        yield from _image(_sides(padded))
    elif crop and config["do_center_crop"].of(bool) is not False:
        yield from _image(_sides(crop), is_certain=bool(config["do_center_crop"]))
    elif size and config["do_resize"].of(bool) is not False:
        yield from _resized(config)


def _resized(config: Entry) -> Iterator[Made]:
    size = config["size"]
    shortest = stated(size["shortest_edge"]) if isinstance(size.raw, dict) else None
    sides = (shortest, shortest) if shortest else _sides(size)
    longest = stated(size["longest_edge"] if isinstance(size.raw, dict) else config["max_size"])
    steps = (stated(config[name]) for name in ("size_divisor", "size_divisibility", "ensure_multiple_of"))
    if sides is None or (longest and longest.value < sides[0].value):
        config["size"].refuse("gives no one size of image")
    elif any(side.value % step.value for step in steps if step for side in sides):
        config["size"].refuse("is rounded in a way that depends on the processor's class")
    else:
        # Whether a list begins with the height depends on the class.
        yield from _image(sides, is_certain=not isinstance(size.raw, list) or len({*size.raw}) == 1)
        squares = config["crop_pct"] or (config["do_pad"].raw is True and not longest)
        if shortest and not squares and (not longest or longest.value >= shortest.value + _WIDER_BY):
            wide = shortest._replace(value=shortest.value + _WIDER_BY)
            wording = f"images that keep their proportions, such as {shortest.value} x {wide.value}"
            yield Made("pixel_values", (4, 5), {-2: shortest, -1: wide}, wording, is_certain=False)


def _sides(size: Entry) -> tuple[Stated, Stated] | None:
    """The height and the width. One number may be the shorter side, which is the same for a square picture."""
    if isinstance(size.raw, dict):
        height, width = stated(size["height"]), stated(size["width"])
    elif isinstance(size.raw, list):
        height, width = (stated(size[0]), stated(size[1])) if len(size.raw) == 2 else (None, None)
    else:
        height = width = stated(size)
    return (height, width) if height and width else None


def _image(sides: tuple[Stated, Stated] | None, *, is_certain: bool = True) -> Iterator[Made]:
    if sides is not None:
        height, width = sides
        wording = f"images of {height.value} x {width.value}"
        yield Made("pixel_values", (4, 5), {-2: height, -1: width}, wording, is_certain)


def _colours(config: Entry) -> Iterator[Made]:
    mean = config["image_mean"]
    # ViTMatte appends its trimap after normalizing.
    if _kind(config).startswith("VitMatte") or config["do_normalize"].of(bool) is False:
        return
    if isinstance(mean.raw, list) and (count := len(mean.raw)):
        wording = f"images of {count} channel{'s' * (count > 1)}"
        yield Made("pixel_values", (4,), {-3: Stated(count, mean)}, wording, is_certain=False)


def _audio(config: Entry) -> Iterator[Made]:
    kind = _kind(config)
    if kind.startswith("AST"):
        yield from _features("input_values", -1, stated(config["num_mel_bins"]), "mel bands")
        yield from _features("input_values", -2, stated(config["max_length"]), "frames")
    elif kind.startswith("Speech2Text"):
        yield from _features("input_features", -1, stated(config["num_mel_bins"]), "mel bands")
    # Without a class, a `feature_size` of 1 means the raw waveform.
    elif kind.startswith("Whisper") or (not kind and config["feature_size"].raw != 1):
        yield from _features("input_features", -2, stated(config["feature_size"]), "mel bands")
        # transformers works the frames out again, and other libraries read them.
        seconds, rate, hop = (stated(config[n]) for n in ("chunk_length", "sampling_rate", "hop_length"))
        listed = stated(config["nb_max_frames"])
        yield from _features("input_features", -1, listed, "frames")
        if seconds and rate and hop:
            frames = seconds._replace(value=seconds.value * rate.value // hop.value)
            if listed is None or listed.value != frames.value:
                yield from _features("input_features", -1, frames, "frames")


def _features(name: str, axis: int, size: Stated | None, unit: str) -> Iterator[Made]:
    if size is not None:
        yield Made(name, (3,), {axis: size}, f"{size.value} {unit}")


def _kind(config: Entry) -> str:
    return (config["image_processor_type"] or config["feature_extractor_type"]).of(str) or ""
