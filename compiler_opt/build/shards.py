"""Compiles shards: parts of a build, as they reach code generation."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compiler_opt.build.built import Built
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.command_line import Command, without_flags, without_lto
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.relink import Link
from compiler_opt.plugin.listing import ListedFunction
from compiler_opt.plugin.model_file import StepsTask
from compiler_opt.recipe.policy import NO_NETWORKS, STEPS
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Steps
from compiler_opt.toolchain.link_line import is_position_independent

# The outliner couples functions, and a trial must size each on its own.
_SEPARATELY = (
    *("-ffunction-sections", "-fdata-sections", "-fstack-size-section", "-w"),
    *("-mllvm", "-enable-machine-outliner=never"),
)


class ShardModule(NamedTuple):
    # The compile or link that it came from, which also keeps its file.
    source: JobResult
    module: Module
    functions: Sequence[ListedFunction]

    def trial(self, variants: Sequence[tuple[str, Steps]], recipe: Recipe) -> Job:
        """Its finding is each variant's `TrialSize`."""
        command = (*self.module.command, *recipe.llvm_arguments, *_SEPARATELY)
        module = dataclasses.replace(self.module, command=command)
        # A shard has had the steps of the policy, but no registers yet.
        others = {n: each for n, each in recipe.code_networks.items() if n != STEPS}
        policy = dataclasses.replace(NO_NETWORKS, others=others) if others else None
        return Job(module, Recipe(policy), task=StepsTask(variants=variants))


def shards_of(built: Built) -> Iterator[ShardModule]:
    """`built` must have been asked for its shards."""
    programs = {program.lto_name: program for program in built.programs}
    for outcome in (*built.compiles.values(), *built.links.values()):
        if not outcome.listing:
            continue
        if isinstance(unit := outcome.unit, Link):
            sample = built.plan.sample_of(programs[unit.name])
            command = _link_time_command(sample.command, unit)
        else:
            sample, command = unit, unit.command
        for number, shard in enumerate(outcome.listing):
            module = dataclasses.replace(
                sample,
                name=f"{unit.name}, part {number + 1}",
                bitcode=shard.bitcode.path,
                digest=shard.bitcode.digest,
                bitcode_bytes=sum(f.instructions for f in shard.functions),
                command=command,
                thinlto_index=None,
                is_merged=False,
                is_lto_source=False,
            )
            yield ShardModule(outcome, module, shard.functions)


def _link_time_command(compile_command: Command, link: Link) -> Command:
    """The nearest that clang comes to generating code as this link does."""
    arguments = (*link.step.arguments, *link.added_arguments)
    command = without_flags(without_lto(compile_command), (), ["-mllvm"])
    if not is_position_independent(arguments):
        command = without_flags(command, ["-pic-is-pie"], ["-pic-level"])
        command += ("-mrelocation-model", "static")
    options = [b for a, b in itertools.pairwise(arguments) if a == "-mllvm"]
    return (*command, *(word for option in options for word in ("-mllvm", option)))
