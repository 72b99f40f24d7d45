"""Keeps both sides of an `if` on a tensor in code that cannot be scripted, by tracing each route through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from suture._export.dependence import Source
from suture._export.frozen import Freeze
from suture._export.guards import Guard

# A loop on a tensor has infinitely many routes.
_MAX_ROUTES = 16

# The forced results of truth tests, by their number in the call. Other tests keep their computed result.
Answers = Mapping[int, bool]


@dataclass(frozen=True)
class Route:
    """One way through the code, from the inputs to the outputs."""

    answers: Answers
    freezes: Sequence[Freeze]


@dataclass(frozen=True)
class Fork:
    """A test that these answers lead to, and what follows on either side of it."""

    answers: Answers
    test: int
    guard: Guard | None
    if_true: "Fork | Route"
    if_false: "Fork | Route"


class TooManyRoutesError(Exception):
    pass


def explore(
    first: Sequence[Freeze], follow: Callable[[Answers], Sequence[Freeze] | None], least: Source
) -> Fork | Route:
    """Forks at each test that depends on `least` or more.

    `first` is what the example's route froze. `follow` returns that of another route, or None if the model fails there.
    """
    routes = 1
    if sum(bool(each.test) and each.source >= least for each in first) >= _MAX_ROUTES:
        raise TooManyRoutesError

    def grow(answers: Answers, freezes: Sequence[Freeze]) -> Fork | Route:
        nonlocal routes
        passed = max(answers, default=-1)
        for freeze in freezes:
            if freeze.test is None or freeze.test.number <= passed or freeze.source < least:
                continue
            if (routes := routes + 1) > _MAX_ROUTES:
                raise TooManyRoutesError
            number, answer = freeze.test
            same, other = ({**answers, number: side} for side in (answer, not answer))
            if (beyond := follow(other)) is not None:
                sides = {answer: grow(same, freezes), not answer: grow(other, beyond)}
                return Fork(answers, number, freeze.guard, sides[True], sides[False])
        return Route(answers, [each for each in freezes if each.test is None or each.test.number not in answers])

    return grow({}, first)


def parts(tree: Fork | Route, name: str = "part") -> Iterator[tuple[str, Fork | Route]]:
    """Each with the name of the method that computes its test or its outputs."""
    yield name, tree
    if isinstance(tree, Fork):
        yield from parts(tree.if_true, f"{name}1")
        yield from parts(tree.if_false, f"{name}0")


def freezes_of(tree: Fork | Route) -> list[Freeze]:
    return [freeze for _, part in parts(tree) if isinstance(part, Route) for freeze in part.freezes]


def script_of(tree: Fork | Route, arguments: str, name: str = "part") -> str:
    """A TorchScript expression that calls those methods."""
    call = f"self.{name}({arguments})"
    if isinstance(tree, Route):
        return call
    if_true, if_false = script_of(tree.if_true, arguments, f"{name}1"), script_of(tree.if_false, arguments, f"{name}0")
    return f"({if_true} if bool({call}) else {if_false})"
