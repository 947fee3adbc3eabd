"""Symbolic dimensions: normalised integer polynomials over atoms, collapsing to `int`.

Nothing here knows the bounds of a symbol, so an expression means the same in every run.
`Bounds` does the simplifications that need them. A normal form is identified by its text.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import StrEnum, auto
from typing import Any, TypeAlias


class Atom:
    """A factor that polynomial arithmetic cannot open."""

    __slots__ = ("symbols", "text")
    text: str
    symbols: frozenset[Symbol]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __lt__(self, other: Atom) -> bool:
        return self.text < other.text

    def __repr__(self) -> str:
        return self.text


class SymbolKind(StrEnum):
    INPUT = auto()  # a dynamic axis of a model input
    DATA = auto()  # set by the values in some tensor
    UNKNOWN = auto()  # inference lost it


class Symbol(Atom):
    """A size that no other expression describes."""

    __slots__ = ("kind", "lower", "upper")

    def __init__(
        self, name: str, kind: SymbolKind = SymbolKind.INPUT, lower: int | None = 0, upper: Dim | None = None
    ) -> None:
        self.text, self.kind, self.lower, self.upper = name, kind, lower, upper
        self.symbols = frozenset((self,))


class Quotient(Atom):
    """Floor division."""

    __slots__ = ("denominator", "numerator")

    def __init__(self, numerator: Dim, denominator: Dim) -> None:
        self.numerator, self.denominator = numerator, denominator
        self.text = f"{_operand(numerator)} // {_operand(denominator)}"
        self.symbols = symbols_of(numerator) | symbols_of(denominator)


class Extreme(Atom):
    """`min` or `max`."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: str, arguments: Iterable[Dim]) -> None:
        self.function = function
        self.arguments = tuple(sorted(arguments, key=lambda dim: (isinstance(dim, int), str(dim))))
        self.text = f"{function}({', '.join(map(str, self.arguments))})"
        self.symbols = frozenset[Symbol]().union(*map(symbols_of, self.arguments))


class Test(Atom):
    """1 where `expression == 0` (or `>= 0`) and 0 elsewhere: a boolean that depends on sizes."""

    __slots__ = ("expression", "relation")

    def __init__(self, expression: Expr, relation: str) -> None:
        self.expression, self.relation = expression, relation
        if relation == "==":
            self.text = f"max(0, min({1 + expression}, {1 - expression}))"
        else:
            self.text = f"max(0, min(1, {1 + expression}))"
        self.symbols = expression.symbols


Monomial = tuple[Atom, ...]
Terms = dict[Monomial, int]


class Expr:
    """A dimension that is not a constant. `==` compares normal forms; ask `Bounds` about values."""

    __slots__ = ("_products", "constant", "origin", "symbols", "terms", "text")

    def __init__(self, terms: Terms, constant: int) -> None:
        self.terms = dict(sorted(terms.items(), key=_texts)) if len(terms) > 1 else terms
        self.constant = int(constant)
        self.origin: Any = None
        """An `origins.Origin`, which `origin_of` reads."""
        self.text = _render(self.terms, self.constant)
        self._products: dict[int | tuple[int, int], tuple[Dim, Dim]] = {}
        """Each factor with the result. Its copies share them, since every layer multiplies the same sizes."""
        groups = [atom.symbols for term in terms for atom in term]
        self.symbols: frozenset[Symbol] = groups[0] if len(groups) == 1 else _NO_SYMBOLS.union(*groups)

    def with_origin(self, origin: object) -> Expr:
        copy = object.__new__(Expr)
        copy.terms, copy.constant, copy.text = self.terms, self.constant, self.text
        copy.symbols, copy.origin, copy._products = self.symbols, origin, self._products
        return copy

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression consists of, if that is all it is."""
        if self.constant or len(self.terms) > 1:
            return None
        ((term, coefficient),) = self.terms.items()
        return term[0] if coefficient == 1 and len(term) == 1 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return Expr(self.terms, self.constant + other) if other else self
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
        return polynomial(terms, self.constant + other.constant)

    __radd__ = __add__

    def __neg__(self) -> Expr:
        return Expr({term: -coefficient for term, coefficient in self.terms.items()}, -self.constant)

    def __sub__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return self + -other
        if self.text == other.text:
            return 0
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) - coefficient
        return polynomial(terms, self.constant - other.constant)

    def __rsub__(self, other: int) -> Dim:
        return Expr({term: -coefficient for term, coefficient in self.terms.items()}, other - self.constant)

    def __mul__(self, other: Dim) -> Dim:
        # Equal texts may stand for other symbols in another run, so a factor is known by its identity.
        key = int(other) if isinstance(other, int) else (id(other.terms), other.constant)
        if key == 1:
            return self
        if key not in self._products:
            self._products[key] = key if isinstance(key, int) else other, self._times(other)
        return self._products[key][1]

    def _times(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return polynomial({t: c * other for t, c in self.terms.items()}, self.constant * other)
        terms: Terms = {}
        for left, a in _all_terms(self).items():
            for right, b in _all_terms(other).items():
                term = tuple(sorted(left + right))
                terms[term] = terms.get(term, 0) + a * b
        if len(terms) > MOST_TERMS:
            raise OverflowError("a symbolic size has too many terms")
        return polynomial(terms, terms.pop((), 0))

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide_by_constant(self, other) if isinstance(other, int) else _divide(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - (self // other) * other

    def __rmod__(self, other: int) -> Dim:
        return other - (other // self) * self


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]

MOST_TERMS = 512
_NO_SYMBOLS = frozenset[Symbol]()


def of_atom(atom: Atom) -> Expr:
    return Expr({(atom,): 1}, 0)


def polynomial(terms: Terms, constant: int) -> Dim:
    """It takes `terms` over."""
    if 0 in terms.values():
        terms = {term: coefficient for term, coefficient in terms.items() if coefficient}
    return Expr(terms, constant) if terms else int(constant)


def symbols_of(dim: Dim) -> frozenset[Symbol]:
    return _NO_SYMBOLS if isinstance(dim, int) else dim.symbols


def has_symbols(value: object, kind: SymbolKind) -> bool:
    """Whether a size or a condition mentions a symbol of this kind."""
    return any(symbol.kind == kind for symbol in getattr(value, "symbols", ()))


def depends_on_inputs_only(dim: Dim) -> bool:
    return all(symbol.kind == SymbolKind.INPUT for symbol in symbols_of(dim))


def product(dims: Iterable[Dim]) -> Dim:
    constant = 1
    symbolic: Dim = 1
    for dim in dims:
        if isinstance(dim, int):
            constant *= dim
        else:
            symbolic = dim * symbolic
    return symbolic * constant


def total(dims: Iterable[Dim]) -> Dim:
    parts = list(dims)
    expressions = [dim for dim in parts if isinstance(dim, Expr)]
    constant = sum(dim if isinstance(dim, int) else dim.constant for dim in parts)
    if len(expressions) == 1 and not any(dim for dim in parts if isinstance(dim, int)):
        # It keeps its origin.
        return expressions[0]
    terms: Terms = {}
    for expression in expressions:
        for term, coefficient in expression.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
    return polynomial(terms, constant)


def ceil_div(numerator: Dim, denominator: Dim) -> Dim:
    """Division that rounds up, for a positive denominator."""
    return (numerator + denominator - 1) // denominator


def extreme(function: str, dims: Iterable[Dim]) -> Dim:
    """`min` or `max` with only the simplifications that hold for all values."""
    arguments = extreme_arguments(function, dims)
    return arguments[0] if len(arguments) == 1 else of_atom(Extreme(function, arguments))


def extreme_arguments(function: str, dims: Iterable[Dim]) -> list[Dim]:
    """The distinct arguments, with nested calls of the same function opened and constants merged."""
    flat: list[Dim] = []
    for dim in dims:
        atom = None if isinstance(dim, int) else dim.atom
        flat += atom.arguments if isinstance(atom, Extreme) and atom.function == function else [dim]
    constants = [dim for dim in flat if isinstance(dim, int)]
    arguments: list[Dim] = list(dict.fromkeys(dim for dim in flat if not isinstance(dim, int)))
    return [*arguments, (min if function == "min" else max)(constants)] if constants else arguments


def linear_in(expression: Expr, atom: Atom) -> tuple[int, Dim] | None:
    """The coefficient of an atom and the rest, if it occurs in no product and no other atom hides it."""
    coefficient = expression.terms.get((atom,))
    if coefficient is None:
        return None
    rest = expression - coefficient * of_atom(atom)
    if isinstance(atom, Symbol) and atom in symbols_of(rest):
        return None
    return coefficient, rest


def exact_quotient(numerator: Dim, denominator: Dim) -> Dim | None:
    """The polynomial that gives `numerator` when multiplied by `denominator`, if there is one."""
    remainder, divisor = _all_terms(numerator), _all_terms(denominator)
    if not divisor:
        return None
    lead = max(divisor, key=_degree_order)
    quotient: Terms = {}
    while remainder:
        term = max(remainder, key=_degree_order)
        factor = _without(term, lead)
        if factor is None or remainder[term] % divisor[lead] or len(quotient) > MOST_TERMS:
            return None
        quotient[factor] = scale = remainder[term] // divisor[lead]
        for other, coefficient in divisor.items():
            key = tuple(sorted(factor + other))
            remainder[key] = remainder.get(key, 0) - scale * coefficient
            if not remainder[key]:
                del remainder[key]
    return polynomial(quotient, quotient.pop((), 0))


def _texts(entry: tuple[Monomial, int]) -> list[str]:
    return [atom.text for atom in entry[0]]


def _degree_order(term: Monomial) -> tuple[int, Monomial]:
    return len(term), term


def _without(term: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(term)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _all_terms(dim: Dim) -> Terms:
    if isinstance(dim, int):
        return {(): int(dim)} if dim else {}
    return {**dim.terms, (): dim.constant} if dim.constant else dict(dim.terms)


def _divide_by_constant(numerator: Expr, divisor: int) -> Dim:
    if divisor == 1:
        return numerator
    if divisor < 0:
        return _divide_by_constant(-numerator, -divisor)
    whole = {term: c // divisor for term, c in numerator.terms.items() if c % divisor == 0}
    rest = {term: c for term, c in numerator.terms.items() if c % divisor}
    if not rest:
        return polynomial(whole, numerator.constant // divisor)
    if next(iter(rest.values())) < 0:
        # Floor of a negative is minus the ceiling of the positive, so both spellings meet.
        positive = Expr({term: -c for term, c in rest.items()}, divisor - 1 - numerator.constant)
        return polynomial(whole, 0) - _divide_by_constant(positive, divisor)
    common = math.gcd(divisor, *rest.values())
    divisor //= common
    shift, constant = divmod(numerator.constant // common, divisor)
    inner = Expr({term: c // common for term, c in rest.items()}, constant)
    return polynomial(whole, shift) + _merged_quotient(inner, divisor)


def _merged_quotient(numerator: Expr, divisor: int) -> Dim:
    for term, coefficient in numerator.terms.items():
        atom = term[0]
        if coefficient == len(term) == 1 and isinstance(atom, Quotient) and isinstance(atom.denominator, int):
            others = numerator - of_atom(atom)
            return (atom.numerator + others * atom.denominator) // (atom.denominator * divisor)
    return of_atom(Quotient(numerator, divisor))


def _divide(numerator: Dim, denominator: Expr) -> Dim:
    exact = exact_quotient(numerator, denominator)
    if exact is not None:
        return exact
    numerator, reduced = cancel(numerator, denominator)
    return numerator // reduced if isinstance(reduced, int) else of_atom(Quotient(numerator, reduced))


def common_factor(left: Dim, right: Dim) -> Dim:
    """The largest product of a number and atoms that divides every term of both."""
    terms = [*_all_terms(left).items(), *_all_terms(right).items()]
    if not terms:
        return 1
    shared: Monomial = ()
    for atom in terms[0][0]:
        if all(term.count(atom) > shared.count(atom) for term, _ in terms):
            shared += (atom,)
    number = math.gcd(*(coefficient for _, coefficient in terms))
    return Expr({shared: number}, 0) if shared else number


def cancel(left: Dim, right: Dim) -> tuple[Dim, Dim]:
    """Both without their common factor. Their ratio is unchanged wherever that factor is not 0."""
    factor = common_factor(left, right)
    if factor == 1:
        return left, right
    # Also 0 stays 0.
    return exact_quotient(left, factor) or 0, exact_quotient(right, factor) or 0


def _operand(dim: Dim) -> str:
    bare = dim >= 0 if isinstance(dim, int) else dim.atom is not None and not isinstance(dim.atom, Quotient)
    return str(dim) if bare else f"({dim})"


def _render(terms: Terms, constant: int) -> str:
    signed = []
    for term, coefficient in terms.items():
        if len(term) == 1 and (coefficient == 1 or not isinstance(term[0], Quotient)):
            body = term[0].text
        else:
            body = " * ".join([f"({a.text})" if isinstance(a, Quotient) else a.text for a in term])
        if abs(coefficient) != 1:
            body = f"{abs(coefficient)} * {body}"
        signed.append(f" - {body}" if coefficient < 0 else f" + {body}")
    if constant:
        signed.append(f" - {-constant}" if constant < 0 else f" + {constant}")
    if signed[0][1] == "-":
        signed.sort(key=lambda part: part[1] == "-")
    text = "".join(signed)
    return text[3:] if text[1] == "+" else f"-{text[3:]}"
