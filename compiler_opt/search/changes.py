"""The lines in which two recipes differ, so that a harm can be traced to one."""

from collections.abc import Sequence
from typing import Any

from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Tuning, format_rule, format_steps

# A kind of line and its subject, such as ("flag", "outline").
Line = tuple[str, Any]


def ban_of(kind: str, subject: object) -> str:
    """How search.json names what is never to be tried again."""
    return f"{kind} {getattr(subject, 'callee', subject)}"


class Changes:
    def __init__(self, old: Recipe, new: Recipe) -> None:
        self._like, self._old, self._new = new, _lines(old), _lines(new)
        self.lines = [
            line
            for line in self._new | self._old
            if self._old.get(line) != self._new.get(line)
        ]

    def recipe_with(self, changed: Sequence[Line]) -> Recipe:
        """The old recipe, with only these lines as the new one has them."""
        lines = self._old | {line: self._new.get(line) for line in changed}

        def of(wanted: str) -> dict[Any, Any]:
            return {
                subject: value
                for (kind, subject), value in lines.items()
                if kind == wanted and value is not None
            }

        over_heuristic, prelink = lines["start", "policy"]
        recipe = self._like.porting(of("clang")).changed(
            over_heuristic=over_heuristic,
            prelink=prelink,
            flags=frozenset(of("flag")),
            rules=of("calls"),
            steps=of("steps"),
        )
        codegen = lines["codegen", "policy"]
        is_implied = bool(recipe.code_networks) == codegen
        return recipe if is_implied else recipe.changed(codegen=codegen)

    def describe(self, line: Line) -> str:
        (kind, subject), value = line, self._new.get(line)
        if kind == "start":
            return "the policy's inlining"
        if kind == "codegen":
            return "the policy's code generation"
        if kind == "clang" and value:
            return f"clang for {subject}"
        if value is None:
            return f"the removal of the line for {subject}"
        if kind == "flag":
            return f"'flag {subject}'"
        text = (
            format_rule(subject, value)
            if kind == "calls"
            else format_steps(subject, value)
        )
        return f"'{' '.join(text.split())}'"


def _lines(recipe: Recipe) -> dict[Line, Any]:
    """The broadest first."""
    tuning = recipe.tuning or Tuning()
    return {
        **{("clang", name): True for name in sorted(recipe.ported)},
        **{("flag", name): True for name in recipe.flags},
        ("start", "policy"): (tuning.over_heuristic, tuning.prelink),
        ("codegen", "policy"): bool(recipe.code_networks),
        **{("calls", calls): inlines for calls, inlines in tuning.sorted_rules()},
        **{("steps", body): steps for body, steps in sorted(tuning.steps.items())},
    }
