"""The tables of TfIdfVectorizer, which its kernel reads while the model loads."""

from itertools import pairwise
from typing import Any

from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator

_REMEDY = "convert the vectorizer again, so that its tables describe one vocabulary"


@operator("TfIdfVectorizer")
def ngram_tables(op: Call) -> None:
    pool = op.attribute("pool_strings") or op.attribute("pool_int64s") or ()
    starts, places = op.ints_attribute("ngram_counts"), op.ints_attribute("ngram_indexes")
    if not pool:
        _refuse(op, "{op} has neither `pool_strings` nor `pool_int64s`")
    for name, lowest in (
        ("max_skip_count", op.int_attribute("max_skip_count")),
        ("ngram_indexes", min(places, default=0)),
    ):
        if lowest < 0:
            _refuse(op, "`{name}` of {op} holds {value}, but must not be negative", name=name, value=lowest)
    if len(weights := op.attribute("weights", places)) != len(places):
        _refuse(
            op, "{op} has {left} `weights` for {right} `ngram_indexes`", left=len(weights), right=len(places)
        )
    counted = range(op.int_attribute("min_gram_length"), op.int_attribute("max_gram_length") + 1)
    for length, (start, end) in enumerate(pairwise((*starts, len(pool))), start=1):
        if not 0 <= start <= end <= len(pool) or (end - start) % length:
            template = (
                "entries {start} to {end} of the {size} in the pool of {op} are no whole {length}-grams"
            )
            _refuse(op, template, start=start, end=end, size=len(pool), length=length)
        grams = [tuple(pool[at : at + length]) for at in range(start, end, length)]
        if length in counted and len(set(grams)) < len(grams):
            _refuse(op, "the pool of {op} holds a {length}-gram twice", length=length)


def _refuse(op: Call, template: str, **operands: Any) -> None:
    op.fail("invalid-attribute", template, at_load=True, remedy=_REMEDY, **operands)
