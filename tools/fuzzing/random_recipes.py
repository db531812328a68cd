"""Forces levers on at random: a way to inline, flags, and steps for each function."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.plugin.flags import for_compiles, for_link
from compiler_opt.plugin.library import Plugin, read_listing
from compiler_opt.plugin.model_file import StepsTask
from compiler_opt.recipe.catalogue import Entry, LtoKind, catalogue
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import LINK_INLINING, NO_NETWORKS, Layer, Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import Clang

_MOST_STEPS = 8


class RandomRecipe:
    def __init__(
        self, seed: int, clang: Clang, triple: str, own_flags: Sequence[str]
    ) -> None:
        self._rng, self._clang, self._triple = random.Random(seed), clang, triple
        self._seed: int | None = None
        self.recipe = self._inlining().changed(
            flags=self._flags(own_flags),
            estimates_speed=seed % 3 == 0,
            linker="wasm" if triple.startswith("wasm") else None,
        )

    def _usable(self, entries: Mapping[str, Entry]) -> list[str]:
        return [
            name
            for name, entry in entries.items()
            if entry.risk != "experimental"
            and entry.suits(self._triple, self._clang.major)
        ]

    def _inlining(self) -> Recipe:
        """LLVM's heuristic, our own policy, or the toss of a loaded coin."""
        if (kind := self._rng.randrange(4)) < 2:
            return load_recipe("builtin").changed(over_heuristic=kind == 0)
        self._seed = self._rng.randrange(1 << 32)
        bias = np.array([0, self._rng.choice([-9, -1, 1, 9])], np.float32)
        # With this feature, the look-ahead runs.
        feature = "expected_saving" if kind == 3 else "callee_users"
        inputs = Normalizer.from_vocabulary({feature: np.array([1])})
        layer = Layer(np.zeros((inputs.width, 2), np.float32), bias, "linear")
        if kind == 2:
            return Recipe(Policy(inputs, (layer,)))
        coin = Policy(inputs, (layer,), in_compiles=True)
        return Recipe(NO_NETWORKS.with_network(LINK_INLINING, coin))

    def _flags(self, own_flags: Sequence[str]) -> frozenset[str]:
        lto: LtoKind = "thin" if "-flto=thin" in own_flags else "none"
        lto = "full" if "-flto" in own_flags else lto
        by_group, known = dict[str, str](), catalogue().flags
        for name in self._usable(known):
            flag = known[name]
            is_ruled_out = flag.unless and re.search(flag.unless, " ".join(own_flags))
            # Those of a few targets, and the plugin's own, are least tested elsewhere.
            odds = 0.5 if flag.module_pass or flag.targets[:1].isalpha() else 0.2
            odds = 0.9 if name == "share-code" else odds
            suits = lto in flag.lto and not (
                flag.only_if or flag.internal or flag.links_in or is_ruled_out
            )
            if suits and self._rng.random() < odds:
                by_group.setdefault(flag.group or name, name)
        return frozenset(by_group.values())

    def flags_for(
        self, plugin: Plugin, folder: Path, build: Callable[[list[str]], object]
    ) -> list[str]:
        """For a line that compiles and links. `build` runs it, to list functions."""

        def staged(name: str, task: StepsTask | None = None) -> tuple[Path, list[str]]:
            (folder / name).mkdir()
            library = plugin.stage(folder / name, self.recipe, self._seed, False, task)
            flags = for_compiles(self.recipe, library) + for_link(self.recipe, library)
            return library, flags

        if self._rng.random() < 0.7:
            library, flags = staged("names", StepsTask("names"))
            build(flags)
            functions = [f for shard in read_listing(library) for f in shard.functions]
            hot = (f.body.name for f in functions if self._rng.random() < 0.1)
            self.recipe = self.recipe.changed(
                steps={function.body: self._steps() for function in functions},
                hot=dict.fromkeys(hot, frozenset()),
            )
        return staged("final")[1]

    def _steps(self) -> tuple[str, ...]:
        rng, known = self._rng, catalogue().steps
        names = self._usable(known)
        weights = [known[name].weight for name in names]
        return tuple(
            f"{name}={rng.randrange(4096)}" if known[name].is_seeded else name
            for name in rng.choices(names, weights, k=rng.randint(1, _MOST_STEPS))
        )
