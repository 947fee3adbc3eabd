"""Tells whether two stored tensors hold the same values, without holding either in memory."""

import numpy as np

from onnxlint.plugin import Array, Tensor, bits_of

# A transpose is confirmed with one vector for each axis, and those must stay small.
_LONGEST_AXIS = 1 << 21


def are_equal(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape:
        return False
    left, right = first.chunks(), second.chunks()
    a = b = np.empty(0)
    # A tensor in one of protobuf's typed fields comes as one chunk, so the two may be cut differently.
    while True:
        a, b = a if a.size else next(left, a), b if b.size else next(right, b)
        count = min(a.size, b.size)
        if not count:
            return a.size == b.size
        if not np.array_equal(bits_of(a[:count]), bits_of(b[:count])):
            return False
        a, b = a[count:], b[count:]


def are_transposes(first: Tensor, second: Tensor) -> bool:
    """Freivalds' test: A is B transposed if A v = v B for a random v, but for a chance of about 2^-32."""
    if len(first.shape) != 2 or first.shape != second.shape[::-1] or max(first.shape) > _LONGEST_AXIS:
        return False
    vector = np.random.default_rng(0).integers(0, 1 << 64, first.shape[1], np.uint64, endpoint=False)
    return np.array_equal(_product(first, vector, axis=1), _product(second, vector, axis=0))


def _product(matrix: Tensor, vector: Array, axis: int) -> Array:
    """The bits of a matrix times a vector along one axis, modulo 2^64."""
    width = matrix.shape[1]
    result = np.zeros(matrix.shape[1 - axis], np.uint64)
    position = 0
    for chunk in matrix.chunks():
        bits = bits_of(chunk).astype(np.uint64)
        if chunk.itemsize == 8:
            # A difference in the top bits alone would mostly overflow away.
            bits ^= bits >> np.uint64(32)
        while bits.size:
            # The rest of a row that the last chunk began, then whole rows, then the start of one.
            row, column = divmod(position, width)
            columns = min(width - column, bits.size)
            rows = bits.size // width if columns == width else 1
            block = bits[: rows * columns].reshape(rows, columns)
            if axis:
                result[row : row + rows] += np.einsum("ij,j->i", block, vector[column : column + columns])
            else:
                result[column : column + columns] += np.einsum("ij,i->j", block, vector[row : row + rows])
            bits, position = bits[block.size :], position + block.size
    return result
