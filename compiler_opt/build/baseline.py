"""The user's own build, made again and checked against the one that was captured."""

import dataclasses
from collections.abc import Iterator

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.binary.sizes import Size
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import COMPILE_ADVICE
from compiler_opt.build.plan import WITHOUT_LINKS, Plan
from compiler_opt.corpus.links import Program
from compiler_opt.corpus.relink import Link
from compiler_opt.recipe.recipe import Recipe


@dataclasses.dataclass(frozen=True)
class Baseline:
    built: Built
    # What a reader must know to trust a figure that is measured against it.
    caveats: list[str]
    # False where it differs from the captured build, for a reason that the user chose.
    is_faithful: bool = True


def build_baseline(builder: Builder) -> Baseline:
    """Raises UserError unless every part builds, and matches what was captured."""
    # Bitcode for LTO is made once for a corpus, and then cached, like its capture.
    branch = builder.collector.branch()
    built = builder.on(branch).build(Recipe(), cached=True)
    branch.compiles -= sum(module.is_lto_source for module in builder.plan.modules)
    builder.collector.absorb(branch)
    if isinstance(built, Failed):
        first, advice = built.failures[0], COMPILE_ADVICE
        if first.message.startswith("timed out"):
            advice = "Allow more time with --compilation_timeout."
        elif isinstance(first.job.unit, Link):
            advice = WITHOUT_LINKS
        others = f" So did {some_of(built.units[1:])}." * (len(built.units) > 1)
        edits = " The flag edits may be the cause." * builder.selection.is_edited
        raise UserError(
            f"There is no size to compare with: even without a policy, {built}\n"
            f"{advice}{others}{edits}"
        )
    caveats, differences = _limits(built, builder.plan), _differences(built)
    selection, clang = builder.selection, builder.collector.compiler.capabilities.clang
    is_unchanged = not selection.is_edited
    if differences and (unedited := selection.unedited()):
        plain = Builder(unedited, builder.collector.branch()).build(Recipe())
        if isinstance(plain, Built):
            differences, is_unchanged = _differences(plain), True
    if not differences:
        return Baseline(built, caveats)
    if is_unchanged and selection.llvm_major in (None, clang.major):
        raise UserError(
            f"{differences[0]} So a relink is not your build, and no saving can be "
            "measured on it. If the compiler or the linker has changed since, or that "
            f"build used a policy: {WITHOUT_LINKS[0].lower()}{WITHOUT_LINKS[1:]}"
        )
    reason = " With this compiler and these flags, the sizes are not your build's."
    return Baseline(built, [*caveats, *(line + reason for line in differences)], False)


def _differences(built: Built) -> list[str]:
    found = []
    for program in built.programs:
        if (step := program.link) and not step.had_policy:
            filler = built.links[program.name].memory.filler
            size = Size.total([built.size_of(program), filler])
            data = size.data if step.built_data_bytes is None else step.built_data_bytes
            if size != (step.built_bytes, data):
                found.append(
                    f"{program.name} relinks to {size.text:,} + {size.data:,} bytes of "
                    f"text and data without a policy, and had {step.built_bytes:,} + "
                    f"{data:,} when it was captured."
                )
    return found


def blind_spots(program: Program) -> Iterator[str]:
    """What flags would change in a real build of it, and do not in a relink."""
    if not (step := program.link):
        return
    if step.unfollowed:
        yield (
            f"{some_of(step.unfollowed)} reached {program.name} by a step that could "
            "not be captured, so these sizes leave out what flags do to that code."
        )
    if step.unbuilt:
        yield (
            f"{program.name} links {some_of(step.unbuilt)}, which the captured build "
            "did not compile. If it found that up to date, clean the build, delete the "
            "corpus and capture it again."
        )
    if step.embedded:
        yield (
            f"{program.name} holds a copy of {some_of(step.embedded)}. These sizes "
            "leave out what flags do to that copy."
        )


def _limits(built: Built, plan: Plan) -> list[str]:
    caveats, names = [], {program.name for program in plan.programs}
    for program in plan.programs:
        if program.link and program.link.had_policy:
            caveats.append(
                f"{program.name} was captured with a policy applied, so its relink "
                "without one cannot be checked against your build."
            )
        caveats += blind_spots(program)
        if left_out := plan.libraries_of(program) & plan.selection.left_out - names:
            caveats.append(
                f"{program.name} is linked against the original "
                f"{some_of(sorted(left_out))}. For an exact size, select that with "
                "--program too."
            )
        parts = built.parts_of(program).values()
        if not program.link and any(part.size.is_relaxed for part in parts):
            caveats.append(
                "On RISC-V the linker shortens calls, so an estimate overrates "
                "inlining. Capture a whole build, to relink for real."
            )
    for corpus in plan.selection.corpora:
        if corpus.unrecorded:
            caveats.append(
                f"The links of {some_of(corpus.unrecorded)} could not be captured, so "
                "no figure here is their size."
            )
    return list(dict.fromkeys(caveats))
