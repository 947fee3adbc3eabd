"""The tables of TfIdfVectorizer, which its kernel reads while the model loads."""

from itertools import pairwise

from onnxlint.inference.call import Call
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._tables import refuse_table, require_entries, the_one_of


@operator("TfIdfVectorizer")
def ngram_tables(op: Call) -> None:
    pool = op.attribute("pool_strings") or op.attribute(the_one_of(op, "pool_strings", "pool_int64s"))
    starts, places = op.ints_attribute("ngram_counts"), op.ints_attribute("ngram_indexes")
    for name, lowest in (
        ("max_skip_count", op.int_attribute("max_skip_count")),
        ("ngram_indexes", min(places, default=0)),
    ):
        if lowest < 0:
            refuse_table(
                op, "`{name}` of {op} holds {value}, but must not be negative", name=name, value=lowest
            )
    if op.attribute("weights"):
        require_entries(op, "weights", len(places), "ngram_indexes")
    counted = range(op.int_attribute("min_gram_length"), op.int_attribute("max_gram_length") + 1)
    for length, (start, end) in enumerate(pairwise((*starts, len(pool))), start=1):
        if not 0 <= start <= end <= len(pool) or (end - start) % length:
            template = (
                "entries {start} to {end} of the {size} in the pool of {op} are no whole {length}-grams"
            )
            refuse_table(op, template, start=start, end=end, size=len(pool), length=length)
        grams = [tuple(pool[at : at + length]) for at in range(start, end, length)]
        if length in counted and len(set(grams)) < len(grams):
            refuse_table(op, "the pool of {op} holds a {length}-gram twice", length=length)
