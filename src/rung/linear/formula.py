"""A model formula, such as `drug * week + bs(age, df=4) + (1 | patient)`, as plain data.

formulaic expands the operators into terms. It would also run each call as Python, so it is never
asked to: a call is only parsed, and must be one of those listed here.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict

from rung._core.errors import RungError, choices, require

Function = Literal["log", "log2", "log10", "log1p", "sqrt", "exp", "abs"]
Basis = Literal["plain", "category", "center", "scale", "poly", "bs", "ns"]

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
# Each function that makes a basis, and the names of its arguments after the first.
_BASES: dict[str, tuple[Basis, tuple[str, ...]]] = {
    "C": ("category", ("ref",)),
    "factor": ("category", ("ref",)),
    "center": ("center", ()),
    "scale": ("scale", ()),
    "poly": ("poly", ("degree", "raw")),
    "bs": ("bs", ("df", "degree")),
    "ns": ("ns", ("df",)),
}
_LONGEST, _MOST_TERMS, _MOST_NODES, _MOST_DF = 20_000, 5000, 100, 50
_RANDOM = re.compile(r"(?:^|\+)\s*\(([^()|]*)\|+([^()|]*)\)\s*(?=$|[+-])")


class Expression(BaseModel):
    """A column, a number, or a function or an operator with its arguments."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["column", "number", "+", "-", "*", "/", "**"] | Function
    column: str = ""
    number: float = 0.0
    arguments: tuple["Expression", ...] = ()

    @property
    def columns(self) -> list[str]:
        own = [self.column] if self.kind == "column" else []
        return own + [name for each in self.arguments for name in each.columns]

    def renamed(self, names: dict[str, str]) -> "Expression":
        arguments = tuple(each.renamed(names) for each in self.arguments)
        return self.model_copy(
            update={"column": names.get(self.column, ""), "arguments": arguments}
        )


class Factor(NamedTuple):
    """What a term multiplies. A plain column of categories is a category too."""

    label: str
    expression: Expression
    basis: Basis = "plain"
    degree: int = 1
    df: int = 1
    is_raw: bool = False  # Of a polynomial: plain powers, and not orthogonal ones.
    reference: str | None = None


class Formula(NamedTuple):
    target: str | None
    terms: tuple[tuple[Factor, ...], ...]
    groupings: tuple[tuple[str, ...], ...]  # Each has the columns whose values make one group.
    notes: tuple[str, ...] = ()  # On what may not mean what the user thinks.

    @property
    def grouping_columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.groupings for name in each))

    @property
    def columns(self) -> list[str]:
        fixed = (name for term in self.terms for each in term for name in each.expression.columns)
        return list(dict.fromkeys([*fixed, *self.grouping_columns]))

    @property
    def categories(self) -> list[str]:
        """The columns that it asks to have read as categories."""
        factors = (each for term in self.terms for each in term if each.basis == "category")
        return [*(each.expression.column for each in factors), *self.grouping_columns]


def quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


@lru_cache(maxsize=16)
def parse_formula(text: str) -> Formula:
    require("formulaic")
    if len(text) > _LONGEST:
        raise RungError(f"--formula has over {_LONGEST:,} characters. Shorten it.")
    try:
        return _Parser(text).formula()
    except (RecursionError, MemoryError):
        raise RungError("--formula is nested too deeply. Simplify it.") from None


def _fault(reason: str) -> RungError:
    return RungError(f"Cannot use the formula: {reason}")


class _Parser:
    def __init__(self, text: str) -> None:
        self.names: dict[str, str] = {}  # Of the quoted columns, by their stand-ins.
        plain = re.sub(r"`([^`]+)`", self._stand_in, text)
        plain = plain.replace("as.factor(", "factor(").replace("splines::", "")  # As R has them.
        if found := re.search(r"\b(as|is)\.\w+(?=\()", plain.rpartition("~")[2]):
            raise _fault(f"it has no {found[0]}. Compute that as a column of the table.")
        self.has_carets = "^" in plain
        self.text = " ".join(plain.replace("^", "**").split())

    def _stand_in(self, found: re.Match[str]) -> str:
        known = {name: stand_in for stand_in, name in self.names.items()}
        stand_in = known.get(found[1], f"quoted__{len(self.names)}__")
        self.names[stand_in] = found[1]
        return stand_in

    def _shown(self, text: str) -> str:
        return re.sub(r"quoted__\d+__", lambda found: self.names.get(found[0], found[0]), text)

    def formula(self) -> Formula:
        left, _, right = self.text.rpartition("~")
        groupings = [each for found in _RANDOM.findall(right) for each in self._groupings(*found)]
        fixed = _RANDOM.sub(" ", right).strip().removeprefix("+").strip()
        if "|" in fixed:
            raise _fault("write each random intercept as a term of its own, as in a + (1 | id).")
        # To R, `b %in% a` is `b:a`, where formulaic would add `a` too.
        fixed = re.sub(r"\s*%in%\s*", ":", fixed)
        terms = sorted(self._terms(fixed), key=len) if fixed else []
        target = re.sub(r"^(?:factor|ordered|as\.ordered)\((.*)\)$", r"\1", left.strip())
        formula = Formula(
            target=self._shown(target.strip()) or None,
            terms=tuple(terms),
            groupings=tuple(dict.fromkeys(groupings)),
            notes=tuple(self._notes_on_powers(fixed)),
        )
        if not formula.columns:
            raise _fault("it names no column. Give one such as 'drug * week'.")
        return formula

    def _notes_on_powers(self, fixed: str) -> Iterator[str]:
        for found in re.finditer(r"(?<![\w.])([^\W\d][\w.]*)\s*\*\*\s*(\d+)", fixed):
            if not _is_within_call(fixed[: found.start()]):
                name = quoted(self._shown(found[1]))
                yield (
                    f"In a formula, {name}^{found[2]} is {name} itself, as in R. For its power, "
                    f"write {name} + I({name}^{found[2]})."
                )

    def _groupings(self, effect: str, groups: str) -> Iterator[tuple[str, ...]]:
        """`a/b` is b within a, and stands for `a` and `a:b`."""
        if effect.strip() != "1":
            raise _fault(
                f"({self._shown(effect.strip())} | ...) is a random slope, and Rung has only "
                f"random intercepts. Write (1 | {self._shown(groups.strip())})."
            )
        names: list[str] = []
        for level in groups.split("/"):
            names += [self._shown(name.strip()) for name in level.split(":")]
            yield tuple(dict.fromkeys(names))

    def _terms(self, text: str) -> Iterator[tuple[Factor, ...]]:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        parser = DefaultFormulaParser(include_intercept=False)
        if re.search(r"(?<![\w.])\.(?![\w.])", text):
            raise _fault("it has a dot for all columns. Name each of them.")
        try:
            if _most_terms(parser.get_ast(text)) > _MOST_TERMS:
                raise _fault(f"it may have over {_MOST_TERMS:,} terms. Ask for fewer interactions.")
            terms: Any = parser.get_terms(text).root
        except RungError:
            raise
        except (FormulaicError, SyntaxError, ValueError, LookupError, TypeError) as error:
            reason = self._shown(str(error).splitlines()[0]).rstrip(".")
            raise _fault(f"{reason}. Put a name with spaces or signs in `backticks`.") from None
        for term in terms:
            if str(term) == "1":
                continue  # The thresholds are the intercepts.
            factors = []
            for each in term.factors:
                is_name = each.eval_method.value == "lookup"
                factors.append(self._plain(each.expr) if is_name else self._factor(each.expr))
            yield tuple(factors)

    def _plain(self, name: str) -> Factor:
        column = self._shown(name)
        return Factor(column, Expression(kind="column", column=column))

    def _factor(self, code: str) -> Factor:
        node = ast.parse(code, mode="eval").body
        label = self._shown(code.replace(" ** ", "^") if self.has_carets else code)
        if len(list(ast.walk(node))) > _MOST_NODES:
            raise _fault(f"{label[:60]} is too long. Compute it as a column of the table.")
        if isinstance(node, ast.Call) and ast.unparse(node.func) in _BASES and node.args:
            factor = self._with_basis(node, label)
        else:
            factor = Factor(label, self._expression(node))
        if not factor.expression.columns:
            raise _fault(f"{label} names no column.")
        return factor

    def _with_basis(self, call: ast.Call, label: str) -> Factor:
        basis, names = _BASES[ast.unparse(call.func)]
        given = dict(zip(names, call.args[1:], strict=False))
        given |= {str(each.arg): each.value for each in call.keywords}
        if given.keys() - set(names) or len(call.args) > 1 + len(names):
            others = f", and then {' and '.join(names)}" if names else ""
            raise _fault(f"{label} takes only a column{others}.")
        values = {name: _constant(node, label) for name, node in given.items()}
        factor = Factor(label, self._expression(call.args[0]), basis)
        if basis == "category":
            if factor.expression.kind != "column":
                raise _fault(f"{label} must name a single column.")
            reference = values.get("ref")
            return factor._replace(reference=None if reference is None else str(reference))
        degree = values.get("degree", 3 if basis in ("bs", "ns") else 1)
        df, least = values.get("df", 1 if basis == "ns" else degree), 1 if basis == "ns" else degree
        if not (type(degree) is type(df) is int and 1 <= degree <= 10 and least <= df <= _MOST_DF):
            raise _fault(
                f"in {label}, the degree must be a whole number up to 10, and df one up to "
                f"{_MOST_DF}. The df of bs is at least its degree, which is 3 by default."
            )
        return factor._replace(degree=degree, df=df, is_raw=bool(values.get("raw")))

    def _expression(self, node: ast.expr) -> Expression:
        code = ast.unparse(node)
        if isinstance(node, ast.Name | ast.Attribute) and re.fullmatch(r"[\w.]+", code):
            return Expression(kind="column", column=self._shown(code))  # R's names may hold dots.
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, int | float)
            and abs(node.value) < 1e300
        ):
            return Expression(kind="number", number=node.value)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return Expression(
                kind="-", arguments=(Expression(kind="number"), self._expression(node.operand))
            )
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            sides = self._expression(node.left), self._expression(node.right)
            return Expression(kind=_OPERATORS[type(node.op)], arguments=sides)
        if not isinstance(node, ast.Call):
            raise _fault(f"{self._shown(code)[:60]} is no column, number or arithmetic of those.")
        name = ast.unparse(node.func).removeprefix("np.")
        if name in _BASES:
            raise _fault(f"{name}() needs a column, and cannot stand within another function.")
        if name == "relevel":
            raise _fault('it has no relevel(). Write C(column, ref="value").')
        if name not in ("I", *get_args(Function)):
            known = ["I", *get_args(Function), *_BASES]
            raise _fault(f"it may not call {self._shown(name)[:60]!r}. {choices(name, known)}")
        if len(node.args) != 1 or node.keywords:
            raise _fault(f"{name}() takes one argument.")
        argument = self._expression(node.args[0])
        return argument if name == "I" else Expression(kind=name, arguments=(argument,))


def _is_within_call(before: str) -> bool:
    """Whether the text leaves the parenthesis of a function open."""
    is_call: list[bool] = []
    for found in re.finditer(r"\w?\(|\)", before):
        if found[0] == ")":
            del is_call[-1:]
        else:
            is_call.append(found[0] != "(")
    return any(is_call)


def _constant(node: ast.expr, label: str) -> Any:
    if isinstance(node, ast.Name) and node.id in ("TRUE", "FALSE", "T", "F"):
        return node.id.startswith("T")
    if not isinstance(node, ast.Constant):
        raise _fault(f"in {label}, give a plain number or a quoted text after the column.")
    return node.value


def _most_terms(node: Any) -> float:
    """A bound on the work of expanding it, which for `a * b * c * ...` doubles with each name."""
    if not hasattr(node, "operator") or not node.args:
        return 1
    sizes, symbol = [_most_terms(each) for each in node.args], node.operator.symbol
    if symbol == "**":
        power = str(node.args[1])
        return float(sizes[0] ** min(int(power), 20)) if power.isdigit() and len(power) < 3 else 1e9
    size = sum(sizes) + (sizes[0] * sizes[-1] if symbol in ("*", ":") else 0)
    return min(size, 1e9)
