"""The tables and patterns of the text operators, which their kernels read while the model loads."""

import re
from itertools import pairwise

from onnxlint.inference.call import Call
from onnxlint.inference.origins import is_dynamic
from onnxlint.inference.registry import operator
from onnxlint.targets.onnxruntime.restrictions._kernels import BOTH, refused_by_loader, unsupported
from onnxlint.targets.onnxruntime.restrictions._tables import refuse_table, require_entries, the_one_of

# What Python's `re` takes and RE2 does not. The other alternatives pass over literal text.
_BEYOND_RE2 = re.compile(
    r"(?P<refused>\(\?(?:[=!#>(]|<[=!]|P=|[imsU-]*+[auxL])|\\(?:[1-7](?![0-7])|[89Zu])|[*+?]\+)"
    r"|\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\^?[a-z]{1,9}:\]|\\[^1-9Zu]|\\[1-7][0-7]|[^\]\\])*+",
    re.DOTALL,
)


@operator("RegexFullMatch")
@operator("Tokenizer", domain="com.microsoft")
def patterns(op: Call) -> None:
    given = op.attribute("separators") or (op.attribute("pattern"), op.attribute("tokenexp"))
    matches = (match for text in given if isinstance(text, str) for match in _BEYOND_RE2.finditer(text))
    if refused := next(filter(None, (match["refused"] for match in matches)), None):
        remedy = (
            "write it in RE2's syntax, without lookaround, backreferences, or flags other than i, m, s and U"
        )
        unsupported(op, BOTH, "with `{refused}` in its pattern", remedy, at_load=True, refused=refused)


@operator("StringNormalizer")
def one_row(op: Call) -> None:
    if len(shape := op.shape(0)) == 2 and is_dynamic(shape[0]):
        template = "{op} takes a vector or one row, and onnxruntime refuses a first axis that is dynamic"
        refused_by_loader(op, "shape-mismatch", template, remedy="reshape the input to [-1] first")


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
