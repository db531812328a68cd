"""A recipe: everything that we change in a build."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from compiler_opt.base.errors import UserError
from compiler_opt.recipe.catalogue import Flag, catalogue
from compiler_opt.recipe.policy import CODE_PROBLEMS, LINK_INLINING, Noise, Policy
from compiler_opt.recipe.trace import is_among
from compiler_opt.recipe.tuning import (
    STACK_BYTES,
    Body,
    Hot,
    Prelink,
    Rules,
    Steps,
    Tuning,
)
from compiler_opt.toolchain.channel import Decide

# The flag that turns a build's LTO on or off, if it has one.
LtoFlag = Literal["lto", "no-lto"] | None


class ForeignModel(Protocol):
    """An inliner that we can only ask, through the channel."""

    @property
    def digest(self) -> str: ...

    def __call__(self, names: tuple[str, ...]) -> Decide: ...

    def check_features(self, offered: tuple[str, ...]) -> None: ...


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The empty recipe is the user's own build."""

    policy: Policy | None = None
    tuning: Tuning | None = None
    foreign: ForeignModel | None = None

    @property
    def rules(self) -> Rules:
        return self.tuning.rules if self.tuning else {}

    @property
    def stack_bytes(self) -> int:
        return self.tuning.stack_bytes if self.tuning else STACK_BYTES

    @property
    def network(self) -> Policy | None:
        """What decides the calls that no rule covers. None is LLVM's heuristic."""
        is_used = not (self.tuning and self.tuning.over_heuristic)
        policy = self.policy
        return policy if is_used and policy and policy.inliner(in_link=True) else None

    @property
    def code_networks(self) -> dict[str, Policy]:
        """By problem, those that act on each function after the optimiser."""
        tuning = self.tuning or Tuning()
        is_used = (
            not tuning.over_heuristic if tuning.codegen is None else tuning.codegen
        )
        others = self.policy.others if self.policy and is_used else {}
        return {name: others[name] for name in CODE_PROBLEMS if name in others}

    @property
    def prelink(self) -> Prelink:
        """What acts in a compile that makes bitcode for an LTO link."""
        if self.tuning and self.tuning.prelink:
            return self.tuning.prelink
        if self.network and self.network.shapes_compiles:
            return "deferred"
        policy = self.policy
        is_for_links = policy and (policy.link_only or LINK_INLINING in policy.others)
        return "heuristic" if is_for_links else "all"

    @property
    def steps(self) -> Mapping[Body, Steps]:
        return self.tuning.steps if self.tuning else {}

    @property
    def left(self) -> frozenset[str]:
        return self.tuning.left if self.tuning else frozenset()

    @property
    def kept_frames(self) -> frozenset[str]:
        return self.tuning.kept_frames if self.tuning else frozenset()

    @property
    def unshared(self) -> frozenset[str]:
        return self.tuning.unshared if self.tuning else frozenset()

    @property
    def hot(self) -> Hot:
        return self.tuning.hot if self.tuning else {}

    @property
    def estimates_speed(self) -> bool:
        """With no search to check it, a network that undoes LLVM's inlining must."""
        if self.tuning:
            return self.tuning.estimates_speed
        return bool(self.policy and self.policy.shapes_compiles)

    @property
    def notes_inlining(self) -> bool:
        return "note-inlining" in self.flags

    @property
    def reaches_speed_code(self) -> bool:
        """Whether the plugin acts in compiles at -O1 to -O3."""
        return "for-size" in self.flags or self.notes_inlining

    @property
    def compilers(self) -> Mapping[str, str]:
        return self.tuning.compilers if self.tuning else {}

    @functools.cached_property
    def ported(self) -> frozenset[str]:
        """The sources of a GCC build that clang compiles."""
        return frozenset(
            name for name, tool in self.compilers.items() if tool == "clang"
        )

    @functools.cached_property
    def flags(self) -> dict[str, Flag]:
        """In the catalogue's order."""
        if not (self.tuning and self.tuning.flags):
            return {}
        return {
            n: flag for n, flag in catalogue().flags.items() if n in self.tuning.flags
        }

    @property
    def passes(self) -> list[str]:
        return [flag.module_pass for flag in self.flags.values() if flag.module_pass]

    @property
    def protections(self) -> list[str]:
        return [flag.protects for flag in self.flags.values() if flag.protects]

    @property
    def adds_lto(self) -> bool:
        return "lto" in self.flags

    @property
    def lto_flag(self) -> LtoFlag:
        return "lto" if self.adds_lto else "no-lto" if "no-lto" in self.flags else None

    @property
    def selects_lld(self) -> bool:
        """Another linker does no LTO, and so needs neither the plugin nor options."""
        return self.adds_lto or not (self.tuning and self.tuning.linker == "own")

    @property
    def is_for_wasm(self) -> bool:
        return bool(self.tuning and self.tuning.linker == "wasm")

    @property
    def llvm_arguments(self) -> list[str]:
        options = (option for flag in self.flags.values() for option in flag.options)
        return [word for option in options for word in ("-mllvm", option)]

    @property
    def compile_arguments(self) -> list[str]:
        """LTO changes the whole command, which is the build plan's to do."""
        own = (
            a
            for name, flag in self.flags.items()
            if name != self.lto_flag
            for a in flag.compile
        )
        return [*own, *self.llvm_arguments]

    def link_arguments(self, *, lto: bool) -> list[str]:
        own = [argument for flag in self.flags.values() for argument in flag.link]
        return own + self.llvm_arguments if lto else own

    @property
    def inlines(self) -> bool:
        """Whether it takes any inlining decision from LLVM's heuristic."""
        acts_early = self.prelink in ("policy", "deferred")
        return bool(self.network or self.rules or acts_early)

    @property
    def needs_plugin(self) -> bool:
        of_flags = self.passes or self.protections or self.notes_inlining
        return bool(self.inlines or self.steps or of_flags or self.code_networks)

    @property
    def changes_code(self) -> bool:
        return self.needs_plugin or bool(self.flags or self.foreign or self.ported)

    def changed(self, **fields: Any) -> "Recipe":
        """With these fields of its tuning replaced."""
        return Recipe(self.policy, dataclasses.replace(self._settings, **fields))

    @property
    def _settings(self) -> Tuning:
        return self.tuning or Tuning(estimates_speed=self.estimates_speed)

    def unchanging(self) -> "Recipe":
        """With its settings, and nothing that changes code: the plugin stands aside."""
        prelink = "heuristic" if self.tuning and self.tuning.prelink else None
        return self.porting(()).changed(
            over_heuristic=True,
            prelink=prelink,
            codegen=None,
            rules={},
            flags=frozenset(),
            steps={},
            unshared=frozenset(),
        )

    def porting(self, names: Iterable[str]) -> "Recipe":
        """With clang for these sources, and GCC for the others."""
        by_gcc = dict.fromkeys(self.compilers, "gcc")
        return self.changed(compilers=by_gcc | dict.fromkeys(names, "clang"))

    def unporting(self, names: Iterable[str]) -> "Recipe":
        return self.porting(self.ported.difference(names))

    def with_rules(self, changes: Rules) -> "Recipe":
        return Recipe(self.policy, self._settings.updated(changes))

    def leaving(self, names: Collection[str]) -> "Recipe":
        left = self.left.union(names)
        return self._without_lines_on(left).changed(left=left)

    def keeping_frames(self, names: Collection[str]) -> "Recipe":
        kept = self.kept_frames.union(names)
        return self._without_lines_on(names).changed(kept_frames=kept)

    def _without_lines_on(self, left: Collection[str]) -> "Recipe":
        rules = {
            calls: inlines
            for calls, inlines in self.rules.items()
            if not any(is_among(name, left) for name in calls[:2])
        }
        steps = {b: each for b, each in self.steps.items() if b.name not in left}
        return self.changed(rules=rules, steps=steps)

    # Each of these is the least recipe that gives one kind of job the same output.

    def _with_flags(self, keeps: Callable[[Flag], object]) -> "Recipe":
        kept = frozenset(name for name, flag in self.flags.items() if keeps(flag))
        return self if len(kept) == len(self.flags) else self.changed(flags=kept)

    def _without_cold_blocks(self) -> "Recipe":
        """Only an outliner asks for them."""
        if not any(self.hot.values()):
            return self
        return self.changed(hot=dict.fromkeys(self.hot, frozenset()))

    def _flags_alone(self) -> "Recipe":
        tuning = Tuning(flags=frozenset(self.flags))
        if self.passes or self.protections:
            tuning = dataclasses.replace(
                tuning,
                left=self.left,
                kept_frames=self.kept_frames,
                unshared=self.unshared,
                hot=self.hot,
                estimates_speed=self.estimates_speed,
            )
        return Recipe(None, tuning) if self.flags else Recipe()

    @functools.cached_property
    def for_module(self) -> "Recipe":
        own = self.changed(compilers={}) if self.compilers else self
        return own._with_flags(
            lambda flag: (
                flag.compile
                or flag.options
                or flag.module_pass
                or flag.protects
                or self.notes_inlining
            )
        )

    @functools.cached_property
    def for_plain_link(self) -> "Recipe":
        return self._with_flags(lambda flag: flag.link)._flags_alone()

    @functools.cached_property
    def before_link(self) -> "Recipe":
        """For a compile that makes bitcode for LTO."""
        early = self.for_module._with_flags(lambda flag: flag.stage == "optimizer")
        early = early.changed(unshared=frozenset()) if self.unshared else early
        early = early._without_cold_blocks()
        if self.prelink == "heuristic" or not self.inlines:
            return early._flags_alone()
        if self.prelink == "deferred":
            return early._flags_alone().changed(
                prelink="deferred", left=self.left, kept_frames=self.kept_frames
            )
        if self.prelink == "all":
            return early.changed(steps={}) if self.steps else early
        return early.changed(steps={}, rules={}, over_heuristic=False)

    @functools.cached_property
    def for_optimizer(self) -> "Recipe":
        """For an LTO link, as far as the end of its optimiser."""
        early = self._with_flags(
            lambda flag: flag.link or flag.stage in ("optimizer", "importer")
        )
        return early.changed(
            steps={}, codegen=None, unshared=frozenset()
        )._without_cold_blocks()

    @functools.cached_property
    def without_late_changes(self) -> "Recipe":
        """Less its steps, and the flags that blur which function has which bytes."""
        early = self._with_flags(lambda flag: not flag.late)
        return early.changed(steps={}, unshared=frozenset())

    @functools.cached_property
    def for_speed_code(self) -> "Recipe":
        """For a compile that is not for size, where the plugin stands aside."""
        return self.for_module._with_flags(
            lambda flag: not flag.module_pass
        )._flags_alone()

    def check_untuned(self, route: str) -> None:
        if self.tuning:
            raise UserError(
                f"This policy has a tuning, which {route} cannot apply: it names "
                "functions, and only the plugin sees their names. Use `compiler-opt "
                "flags`, or name the folder's policy.json to do without the tuning."
            )


class Perturbation(NamedTuple):
    """Adds noise to a recipe's weights, on the worker that compiles with them."""

    noise: Noise

    def vary(self, recipe: Recipe) -> Recipe:
        assert recipe.policy
        return dataclasses.replace(recipe, policy=recipe.policy.perturbed(self.noise))
