"""Undoes what has made a few functions need more stack, and nothing else."""

from collections.abc import Collection

from compiler_opt.build.built import Built
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import is_among
from compiler_opt.search.changes import Changes, Line
from compiler_opt.search.checks.inlined_calls import InlinedCalls


def new_lines_on(names: Collection[str], changes: Changes, built: Built) -> list[Line]:
    """The changed lines that shape these functions of `built`."""
    merged = InlinedCalls.recorded_in(built).inlined_into(names)

    def shapes(line: Line) -> bool:
        kind, subject = line
        if kind == "steps":
            return subject.name in names
        return kind == "calls" and (
            is_among(subject.callee, merged) or is_among(subject.caller, merged)
        )

    return list(filter(shapes, changes.lines))


def with_frames_kept(names: Collection[str], built: Built) -> Recipe | None:
    """None if they are kept already, with all that is inlined into them."""
    kept = built.recipe.kept_frames
    more = (
        set(names) - kept or InlinedCalls.recorded_in(built).inlined_into(names) - kept
    )
    return built.recipe.keeping_frames(more) if more else None
