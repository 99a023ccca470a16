"""The rule language: `and`, `or`, `not` and brackets over gate names. A rule is parsed, never run."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NoReturn

from gneiss_core.base.errors import GneissError

MAX_LENGTH = 2000
MAX_DEPTH = 32


@dataclass(frozen=True)
class Gate:
    name: str


@dataclass(frozen=True)
class Not:
    operand: Rule


@dataclass(frozen=True)
class Join:
    operator: Literal["and", "or"]
    operands: tuple[Rule, ...]


Rule = Gate | Not | Join


class RuleError(GneissError):
    def __init__(self, problem: str, position: int) -> None:
        super().__init__(f"The rule has a mistake at character {position + 1}: {problem}")
        self.position = position


@lru_cache(maxsize=256)
def parse_rule(text: str, gates: tuple[str, ...]) -> Rule:
    """`not` binds tightest, then `and`, then `or`. Letter case does not matter."""
    if len(text) > MAX_LENGTH:
        raise RuleError(f"a rule can have {MAX_LENGTH:,} characters, and this has {len(text):,}.", MAX_LENGTH)
    parser = _Parser(text, gates)
    rule = parser.join("or", depth=0)
    if parser.word:
        parser.fail("this bracket was never opened." if parser.word == ")" else parser.expected("'and' or 'or'"))
    return rule


def rule_text(rule: Rule, name_of: Callable[[str], str] = str, is_nested: bool = False) -> str:
    match rule:
        case Gate(name):
            return name_of(name)
        case Not(operand):
            return f"not {rule_text(operand, name_of, True)}"
        case Join(operator, operands):
            joined = f" {operator} ".join(rule_text(operand, name_of, True) for operand in operands)
            return f"({joined})" if is_nested else joined


def iter_polarities(rule: Rule, is_positive: bool = True) -> Iterator[tuple[str, bool]]:
    """Yield each gate, and whether it is under an even number of `not`."""
    match rule:
        case Gate(name):
            yield name, is_positive
        case Not(operand):
            yield from iter_polarities(operand, not is_positive)
        case Join(_, operands):
            for operand in operands:
                yield from iter_polarities(operand, is_positive)


def gates_in(rule: Rule) -> Iterator[str]:
    return (name for name, _ in iter_polarities(rule))


def without_compound_negation(rule: Rule, negated: bool = False) -> Rule:
    """The same rule with `not` only before gates, so that each gate either helps or harms."""
    match rule:
        case Gate():
            return Not(rule) if negated else rule
        case Not(operand):
            return without_compound_negation(operand, not negated)
        case Join(operator, operands):
            operator = "and" if (operator == "and") != negated else "or"
            return Join(operator, tuple(without_compound_negation(part, negated) for part in operands))


class _Parser:
    def __init__(self, text: str, gates: Collection[str]) -> None:
        self.gates = gates
        self._words = re.finditer(r"\w+|\S|\Z", text)
        self.word, self.position = "", 0
        self.advance()

    def advance(self) -> None:
        match = next(self._words)
        self.word, self.position = match[0].lower(), match.start()

    def fail(self, problem: str) -> NoReturn:
        raise RuleError(problem, self.position)

    def expected(self, what: str) -> str:
        return f"expected {what}, but {f'found {self.word!r}' if self.word else 'the rule ends'}."

    def join(self, operator: Literal["and", "or"], depth: int) -> Rule:
        operands = []
        while True:
            operands.append(self.join("and", depth) if operator == "or" else self.operand(depth))
            if self.word != operator:
                return Join(operator, tuple(operands)) if len(operands) > 1 else operands[0]
            self.advance()

    def operand(self, depth: int) -> Rule:
        word = self.word
        if word in self.gates:
            self.advance()
            return Gate(word)
        if word not in ("not", "("):
            self.fail(self._not_a_gate())
        if depth == MAX_DEPTH:
            self.fail(f"a rule can be {MAX_DEPTH} levels deep, and this is deeper.")
        self.advance()
        if word == "not":
            return Not(self.operand(depth + 1))
        rule = self.join("or", depth + 1)
        if self.word != ")":
            self.fail(self.expected("'and', 'or' or a closing bracket"))
        self.advance()
        return rule

    def _not_a_gate(self) -> str:
        if not self.word.isidentifier() or self.word in ("and", "or"):
            return self.expected("a gate")
        close = difflib.get_close_matches(self.word, self.gates, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else f"The gates are {', '.join(self.gates)}."
        return f"there is no gate called {self.word!r}. {hint}"
