"""Operators on text."""

from onnxlint.inference.call import Call
from onnxlint.inference.dims import Shape
from onnxlint.inference.ops._parameters import positive_attribute, require_choice, require_shape
from onnxlint.inference.registry import operator


@operator("StringNormalizer")
def string_normalizer(op: Call) -> Shape:
    source = op.shape_of_rank_at_least(0, 1)
    if len(source) > 1:
        require_shape(op, 0, (1, None), "the input", "shape-mismatch")
    if not op.attribute("stopwords") and op.bounds.is_at_least(source[-1], 1):
        return source
    # Where no word is left, one empty string stands in.
    return *source[:-1], op.data_size(op.bounds.maximum(source[-1], 1))


@operator("StringSplit")
def string_split(op: Call) -> list[Shape]:
    source = op.shape(0)
    return [(*source, op.data_size()), source]


@operator("TfIdfVectorizer")
def tfidf_vectorizer(op: Call) -> Shape:
    require_choice(op, "mode", "TF", "IDF", "TFIDF")
    shortest, longest = positive_attribute(op, "min_gram_length"), op.int_attribute("max_gram_length")
    count = len(op.ints_attribute("ngram_counts"))
    if not shortest <= longest <= count:
        template = "{op} counts n-grams of lengths {shortest} to {longest}, but its pool has {count} lengths"
        op.fail("invalid-attribute", template, at_load=True, shortest=shortest, longest=longest, count=count)
    source = op.shape(0)
    if len(source) > 2:
        op.shape(0, rank=2)
    return *source[:-1], max(op.ints_attribute("ngram_indexes"), default=-1) + 1


@operator("Tokenizer", domain="com.microsoft")
def tokenizer(op: Call) -> Shape:
    return *op.shape(0), op.data_size()
