"""The entries of the catalogue that suit a build, and that its user allows."""

import dataclasses
import functools
import re
from collections.abc import Collection

from compiler_opt.base.console import warn
from compiler_opt.base.errors import some_of
from compiler_opt.build.plan import Plan
from compiler_opt.recipe.catalogue import Flag, LtoKind, Step, catalogue, kind_of
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Linker
from compiler_opt.toolchain.link_line import is_lld

SPEED_CODE, _EXPERIMENTAL = "speed-code", "experimental"
# GNU ld cannot fold.
_FOLDS, _FOLDING_LINKER = re.compile("--icf"), re.compile("(gold|mold)$")


@dataclasses.dataclass(frozen=True)
class Scope:
    """A filter on the catalogue. It is all that tells `tune` from `shrink`."""

    # The classes of risk that the user accepts.
    allowed: tuple[str, ...] = ()
    # False keeps to what the plugin's one flag applies, on the link line under LTO.
    has_build_flags: bool = True
    # False where speed matters, and no benchmark would show a loss.
    may_slow: bool = True

    @property
    def identity(self) -> list[str]:
        """A search resumes only under the same one."""
        return ["shrink", *sorted(self.allowed)] if self.has_build_flags else []


TUNE = Scope(has_build_flags=False)


@dataclasses.dataclass(frozen=True)
class Choices:
    plan: Plan
    default_triple: str
    scope: Scope = Scope()
    # Of the user's own programs.
    functions: Collection[str] = ()

    @functools.cached_property
    def _command_lines(self) -> list[str]:
        links = [
            f"ld {' '.join(p.link.arguments)} " for p in self.plan.programs if p.link
        ]
        commands = {module.command for module in self.plan.described_modules}
        return links + [" ".join(command) for command in commands]

    @functools.cached_property
    def _triples(self) -> set[str]:
        return {m.target or self.default_triple for m in self.plan.described_modules}

    @functools.cached_property
    def _lto_kinds(self) -> set[LtoKind]:
        return {self.plan.lto_kind(program) for program in self.plan.programs}

    def class_of(self, flag: Flag) -> str | None:
        """One of LLVM's options, or another pipeline, reaches code for speed too."""
        reaches_all = flag.options or (flag.stage == "optimizer" and flag.link)
        if flag.risk or not self._is_tested:
            return flag.risk or _EXPERIMENTAL
        return SPEED_CODE if reaches_all and self.plan.has_speed_code else None

    @functools.cached_property
    def _is_tested(self) -> bool:
        return all(re.match(catalogue().tested_targets, t) for t in self._triples)

    def _permits(self, entry: Flag | Step) -> bool:
        risk = self.class_of(entry) if isinstance(entry, Flag) else entry.risk
        return risk in (None, *self.scope.allowed)

    def flags(self) -> dict[str, Flag]:
        return {
            name: flag
            for name, flag in catalogue().flags.items()
            if self._suits(name, flag) and self._permits(flag)
            if flag.module_pass or self.scope.has_build_flags
            if self.scope.may_slow or not flag.slows
        }

    def withheld_flags(self) -> dict[str, Flag]:
        """Those that suit the build, and that an --allow would add."""
        return {
            name: flag
            for name, flag in catalogue().flags.items()
            if flag.risk not in (None, *self.scope.allowed)
            if self.scope.has_build_flags and self._suits(name, flag)
        }

    def permitted(self, earlier: Recipe) -> Recipe:
        """Less the lines that need an --allow which is no longer given."""
        if not self.scope.may_slow:
            earlier = _without_slow_flags(earlier)
        if not self.scope.has_build_flags:  # `tune` has no --allow.
            return earlier
        known = catalogue().steps
        flags = {name for name, flag in earlier.flags.items() if self._permits(flag)}
        steps = {
            body: each
            for body, each in earlier.steps.items()
            if all(self._permits(known[kind_of(step)]) for step in each)
        }
        if dropped := len(earlier.flags) - len(flags) + len(earlier.steps) - len(steps):
            warn(f"{dropped:,} lines of the tuning need an --allow, and are dropped.")
        return earlier.changed(flags=frozenset(flags), steps=steps)

    def steps(self) -> dict[str, Step]:
        return {
            name: step
            for name, step in catalogue().steps.items()
            if self._permits(step) and self._is_for_target(step)
            if self._is_tested or _EXPERIMENTAL in self.scope.allowed
        }

    @property
    def reaches_compiles(self) -> bool:
        """Whether it may change the compiles before LTO, and can measure them all."""
        plan = self.plan
        return (
            self.scope.has_build_flags
            and not plan.has_fixed_code
            and all(map(plan.has_sources, plan.lto_programs))
        )

    def reaches(self, network: Policy) -> bool:
        """Whether it acts on any target of the build."""
        trained_on = network.architectures or ""
        return any(triple.startswith(trained_on) for triple in self._triples)

    def _is_for_target(self, entry: Flag | Step) -> bool:
        return all(
            entry.suits(triple, self.plan.llvm_major) for triple in self._triples
        )

    def _suits(self, name: str, flag: Flag) -> bool:
        plan, lines = self.plan, self._command_lines
        links = [p.link for p in plan.programs if p.link]
        # The build's own value for an option stands.
        own = [re.escape(option.partition("=")[0]) for option in flag.options]
        unless = "|".join([*own, *filter(None, [flag.unless])])
        changes_compiles = (
            flag.compile or flag.options or flag.module_pass == "for-size"
        )
        needs_sources = flag.stage == "optimizer" and changes_compiles
        return (
            self._is_for_target(flag)
            and not flag.internal
            and self._lto_kinds <= set(flag.lto)
            and not (unless and any(re.search(unless, line) for line in lines))
            and any(re.search(flag.only_if, line) for line in lines)
            and (
                not flag.links_in
                or any(re.fullmatch(flag.links_in, n) for n in self.functions)
            )
            and not (
                _FOLDS.search(" ".join(flag.link))
                and not all(
                    _FOLDING_LINKER.search(step.linker) or is_lld(step.linker)
                    for step in links
                )
            )
            # Those steps would change an object's machine code, and not its bitcode.
            and not (
                name == "lto" and any(step.is_gcc and step.earlier for step in links)
            )
            and not (name == "no-lto" and not plan.can_drop_lto)
            # An estimate cannot see what a linker does.
            and not ((flag.link or name == "lto") and len(links) < len(plan.programs))
            and not (changes_compiles and plan.has_fixed_code)
            and not (
                needs_sources and not all(map(plan.has_sources, plan.lto_programs))
            )
            and (flag.module_pass != "for-size" or plan.has_speed_code)
        )

    @property
    def linker(self) -> Linker | None:
        if any(triple.startswith("wasm") for triple in self._triples):
            return "wasm"
        return None if all(is_lld(step.linker) for step in self.plan.steps) else "own"


def _without_slow_flags(earlier: Recipe) -> Recipe:
    """A tuning with hot functions was held to a benchmark, and so keeps them."""
    slow = [name for name, flag in earlier.flags.items() if flag.slows]
    if not slow or earlier.hot:
        return earlier
    warn(
        f"the tuning's flags {some_of(slow)} can cost speed, and are dropped. To keep "
        "them, give --benchmark or --max_slowdown=any."
    )
    return earlier.changed(flags=frozenset(earlier.flags).difference(slow))


def with_flags(recipe: Recipe, names: Collection[str]) -> Recipe:
    """Each replaces any other of its group."""
    flags, known = set(recipe.flags), catalogue().flags
    for name in names:
        flags -= {
            other
            for other in flags
            if known[name].group and known[other].group == known[name].group
        }
        flags.add(name)
    return recipe.changed(flags=frozenset(flags))
