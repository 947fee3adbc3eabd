"""Dimensions, conditions and bounds against plain integers."""

import itertools
import operator
import random

import numpy as np
import pytest

from onnxlint.inference import conditions
from onnxlint.inference.bounds import Bounds
from onnxlint.inference.dims import Symbol, exact_quotient, extreme, of_atom
from onnxlint.inference.evaluation import Evaluator

SEEDS = range(300)
RELATIONS = [
    (conditions.equal, operator.eq),
    (conditions.unequal, operator.ne),
    (conditions.at_least, operator.ge),
    (conditions.at_most, operator.le),
]


class World(random.Random):
    """Three symbols and a grid of their values. Each expression comes with its plain value at every point."""

    def __init__(self, seed):
        super().__init__(seed)
        self.bounds = Bounds()
        lowest = self.choice([0, 1, 3])
        a, b = of_atom(Symbol("a", lower=lowest)), of_atom(Symbol("b", lower=self.choice([1, None])))
        n = of_atom(Symbol("n", "data", 0, a))
        second = range(1 if b.atom.lower else -4, 9)
        points = [p for p in itertools.product([*range(lowest, 11), 97], second, range(5)) if p[2] <= p[0]]
        self.sizes = dict(zip("abn", np.array(points).T, strict=True))
        self.symbols = [(a, self.sizes["a"]), (b, self.sizes["b"]), (n, self.sizes["n"])]
        self.possible = np.ones(len(points), bool)

    def dim(self, depth=3):
        if not depth or self.random() < 0.15:
            number = self.randint(-3, 7)
            return self.choice([*self.symbols, (number, np.full(len(self.possible), number))])
        (left, x), (right, y) = self.dim(depth - 1), self.dim(self.randrange(depth))
        match self.choice(["+", "-", "*", "//", "%", "min", "max", "plain", "select"]):
            case "+":
                return left + right, x + y
            case "-":
                return left - right, x - y
            case "*":
                return left * right, x * y
            case "min":
                return self.bounds.minimum(left, right), np.minimum(x, y)
            case "max":
                return self.bounds.maximum(left, right), np.maximum(x, y)
            case "plain":
                return extreme("max", [left, right]), np.maximum(x, y)
            case "select":
                condition, truth = self.condition(depth - 1)
                return self.bounds.select(condition, left, right), np.where(truth, x, y)
            case sign:
                if not y.all():
                    right = y = self.choice([2, 3, 4, -2])
                return (left // right, x // y) if sign == "//" else (left % right, x % y)

    def condition(self, depth=2):
        if depth and self.random() < 0.3:
            (first, x), (second, y) = self.condition(depth - 1), self.condition(depth - 1)
            return self.choice(
                [
                    (conditions.all_of(first, second), x & y),
                    (conditions.any_of(first, second), x | y),
                    (conditions.negate(first), ~x),
                    (conditions.nonzero(conditions.indicator(first)), x),
                ]
            )
        (left, x), (right, y), (symbolic, plain) = (
            self.dim(depth),
            self.dim(min(depth, 1)),
            self.choice(RELATIONS),
        )
        return symbolic(left, right), plain(x, y)

    def learn(self):
        condition, truth = self.condition(self.randint(0, 2))
        if (self.possible & truth).any():
            self.bounds = self.choice([self.bounds, Bounds(self.bounds)])
            self.bounds.learn(condition)
            self.possible = self.possible & truth

    def agree(self, first, second):
        return bool(((first == second) | ~self.possible).all())

    def printed(self, item):
        """Evaluate its text as Python at one possible point."""
        point = self.choice(np.flatnonzero(self.possible))
        return point, eval(str(item), {name: int(values[point]) for name, values in self.sizes.items()})


def test_dimensions_have_the_value_of_plain_arithmetic():
    for seed in SEEDS:
        world = World(seed)
        for _ in range(5):
            dim, values = world.dim()
            assert world.agree(Evaluator(world.sizes).dim(dim), values), (seed, dim)
            point, value = world.printed(dim)
            assert value == values[point], (seed, dim)


def test_conditions_have_the_truth_of_plain_comparisons():
    for seed in SEEDS:
        world = World(seed)
        for _ in range(3):
            condition, truth = world.condition()
            assert world.agree(Evaluator(world.sizes).condition(condition), truth), (seed, condition)
            point, value = world.printed(condition)
            assert value == truth[point], (seed, condition)


def test_bounds_are_never_wrong_whatever_they_have_learnt():
    decided = 0
    for seed in SEEDS:
        world = World(seed)
        for _ in range(4):
            (condition, truth), (dim, values) = world.condition(), world.dim(2)
            answer, (lowest, highest) = world.bounds.holds(condition), world.bounds.interval(dim)
            assert answer is None or world.agree(truth, answer), (seed, condition)
            assert world.agree(Evaluator(world.sizes).condition(world.bounds.simplify(condition)), truth), (
                seed
            )
            assert world.agree(Evaluator(world.sizes).dim(dim), values), (seed, dim)
            assert world.agree((lowest <= values) & (values <= highest), True), (seed, dim)
            decided += answer is not None and not isinstance(condition, bool)
            world.learn()
    assert decided > len(SEEDS) / 2


def test_a_product_divides_exactly_by_its_factor():
    for seed in SEEDS:
        world = World(seed)
        (left, _), (right, _) = world.dim(2), world.dim(2)
        assert exact_quotient(left * right, right) == (None if right == 0 else left), seed


@pytest.mark.parametrize(
    "claim",
    [
        lambda n: conditions.at_least(2 * n * n, n + 1),
        lambda n: conditions.at_most(n // 2 * 2, n),
        lambda n: conditions.at_least((n + 3) // 4 * 4, n),
        lambda n: conditions.equal(n // 2 // 2, n // 4),
    ],
)
def test_what_exported_models_rely_on_is_proven(claim):
    assert Bounds().holds(claim(of_atom(Symbol("n", lower=1)))) is True
