"""What a selection's programs are made of: the compiles, and then the links."""

import dataclasses
import functools
import graphlib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import digest
from compiler_opt.binary.bitcode import is_bitcode
from compiler_opt.build.jobs import JobResult
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.corpus.links import (
    KEPT_DIR,
    LINKS_FILE,
    LinkStep,
    Piece,
    Program,
    source_of,
)
from compiler_opt.corpus.relink import Link
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.catalogue import LtoKind
from compiler_opt.recipe.recipe import LtoFlag
from compiler_opt.toolchain.link_line import is_lld

WITHOUT_LINKS = (
    f"Capture the build again. Or move {LINKS_FILE} out of the corpus, to work from "
    "estimates."
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Plain objects, ThinLTO and full LTO differ only in what a compile hands on."""

    selection: Selection
    llvm_major: int
    lto_flag: LtoFlag = None
    # Whether a recipe changes the compiles that are not for size, whose objects are
    # otherwise kept as they were.
    with_speed_code: bool = False
    # The sources of a GCC build that clang compiles.
    ported: frozenset[str] = frozenset()

    @functools.cached_property
    def _homes(self) -> dict[str, Corpus]:
        return {p.name: c for c in self.selection.corpora for p in c.all_programs}

    @functools.cached_property
    def programs(self) -> list[Program]:
        """Those that count."""
        programs = [p for c in self.selection.corpora for p in c.counted_programs]
        if self.selection.is_gcc:
            return list(map(self._ported, programs))
        if not self.lto_flag:
            return programs
        change = self._with_lto if self.lto_flag == "lto" else self._without_lto
        return list(map(change, programs))

    def _ported(self, program: Program) -> Program:
        modules = tuple(m for m in program.modules if source_of(m) in self.ported)
        has_lto = bool(modules) and self.lto_flag == "lto"
        step = program.link and dataclasses.replace(program.link, lto=has_lto)
        return Program(program.name, modules, step)

    @functools.cached_property
    def gcc_files(self) -> list[str]:
        """All that `ported` may have."""
        names = {source_of(module.name) for module in self.described_modules}
        return sorted(names) if self.selection.is_gcc else []

    def _without_lto(self, program: Program) -> Program:
        if not (step := program.link):
            return program
        sources = tuple(piece.module for piece in step.pieces if piece.module)
        step = dataclasses.replace(step, lto=False)
        return dataclasses.replace(program, link=step, modules=sources)

    def _with_lto(self, program: Program) -> Program:
        if not (step := program.link) or step.lto:
            return program
        # clang's driver tells an LTO link of the processor.
        commands = (self._known[m].command for m in program.modules if m in self._known)
        cpus = [
            b for a, b in itertools.pairwise(next(commands, ())) if a == "-target-cpu"
        ]
        cpus = [] if step.is_wasm else cpus[-1:]
        arguments = (*step.arguments, *(f"-plugin-opt=mcpu={cpu}" for cpu in cpus))
        linker = step.linker if is_lld(step.linker) else "ld.lld"
        step = dataclasses.replace(step, lto=True, linker=linker, arguments=arguments)
        return dataclasses.replace(program, link=step)

    @functools.cached_property
    def _known(self) -> dict[str, Module]:
        corpora = self.selection.corpora
        modules = (m for c in corpora for m in (*c.modules, *c.link_inputs))
        if self.lto_flag == "no-lto":
            return {m.name: m.without_lto() for m in modules}
        return {
            m.name: m.for_lto(self.selection.is_gcc) if self.lto_flag else m
            for m in modules
        }

    @functools.cached_property
    def described_modules(self) -> list[Module]:
        """Those that the corpus lists for these programs: for LTO, the link's own."""
        own = (p for corpus in self.selection.corpora for p in corpus.counted_programs)
        programs = own if self.selection.is_gcc else self.programs
        counted = {name for program in programs for name in program.modules}
        listed = (
            self._known.values()
            if self.lto_flag == "no-lto"
            else self.selection.modules
        )
        return [module for module in listed if module.name in counted]

    @functools.cached_property
    def has_speed_code(self) -> bool:
        """Rust's standard library is such code, and other foreign bitcode may be."""
        return (
            any(module.is_for_speed for module in self._known.values())
            or self.has_fixed_code
            or any(step.front_end for step in self.steps)
        )

    @property
    def is_all_for_speed(self) -> bool:
        compiled = [m for m in self._known.values() if not m.is_link_time]
        is_foreign = any(step.front_end or step.is_gcc for step in self.steps)
        return bool(
            compiled and not is_foreign and all(m.is_for_speed for m in compiled)
        )

    @property
    def steps(self) -> list[LinkStep]:
        return [program.link for program in self.programs if program.link]

    @property
    def is_rust(self) -> bool:
        return any(step.front_end == "rustc" for step in self.steps)

    @property
    def has_fixed_code(self) -> bool:
        """Whether a flag on each compile line reaches code that we cannot compile."""
        return any(corpus.has_fixed_code for corpus in self.selection.corpora)

    def lto_kind(self, program: Program) -> LtoKind:
        if not (program.link and program.link.lto):
            return "none"
        is_thin = any(
            module.thinlto_index for module in self.link_time_modules(program)
        )
        return "thin" if is_thin else "full"

    def sample_of(self, program: Program) -> Module:
        """One of the modules of an LTO link, whose flags stand for them all."""
        modules = [
            *self.link_time_modules(program),
            *map(self._known.get, program.modules),
        ]
        return next(filter(None, modules))

    def cost(self, modules: Sequence[Module]) -> int:
        """The most compiles that a build counts as, if it compiles these modules."""
        links = (program for stage in self.stages for program in stage)
        return len(modules) + sum(map(self.link_cost, links))

    @property
    def trial_cost(self) -> int:
        """The same, for a build that leaves LTO's sources alone."""
        return self.cost([m for m in self.modules if not m.is_lto_source])

    @functools.cached_property
    def linked_names(self) -> set[str]:
        """The modules and LTO sources whose outputs a link takes in."""
        pieces = (piece for step in self.steps for piece in step.pieces if piece.module)
        if self.selection.is_gcc:
            return {p.module for p in pieces if source_of(p.module) in self.ported}
        return {
            piece.module for piece in pieces if self.with_speed_code or not piece.file
        }

    @functools.cached_property
    def modules(self) -> list[Module]:
        """What is compiled. An LTO link optimises its own modules."""
        if missing := sorted(self.linked_names - self._known.keys()):
            raise UserError(
                f"A link needs {some_of(missing)}, which cannot be used. "
                f"{WITHOUT_LINKS}"
            )
        loose = {m for p in self.programs if not p.link for m in p.modules}
        wanted = loose | self.linked_names
        return [module for name, module in self._known.items() if name in wanted]

    @functools.cached_property
    def stages(self) -> list[list[Program]]:
        """The linked programs, each after the shared libraries that it needs."""
        linked = {p.name: p for p in self.programs if p.link}
        order = graphlib.TopologicalSorter(
            {name: self.libraries_of(p) & linked.keys() for name, p in linked.items()}
        )
        try:
            order.prepare()
        except graphlib.CycleError as cycle:
            raise UserError(
                f"These need each other: {some_of(cycle.args[1])}. {WITHOUT_LINKS}"
            ) from None
        stages = []
        while ready := order.get_ready():
            stages.append([linked[name] for name in sorted(ready)])
            order.done(*ready)
        return stages

    def libraries_of(self, program: Program) -> set[str]:
        pieces = program.link.files if program.link else ()
        return {piece.program for piece in pieces} - {"", program.name}

    @functools.cached_property
    def libraries(self) -> set[str]:
        return set[str]().union(*map(self.libraries_of, self.programs))

    def has_sources(self, program: Program) -> bool:
        """Whether we can make all the bitcode of its link that a recipe changes."""
        if program.link and program.link.front_end:
            return True
        pieces = program.link.pieces if program.link else ()
        sources = filter(None, (self._known.get(piece.module) for piece in pieces))
        return any(m.is_lto_source for m in sources) or not self.link_time_modules(
            program
        )

    @functools.cached_property
    def can_drop_lto(self) -> bool:
        """Whether all the bitcode of its links comes from its own compiles."""
        kept = (
            self._kept(self._homes[program.name], piece)
            for program in self.lto_programs
            for piece in (program.link.pieces if program.link else ())
            if piece.file and not piece.module
        )
        return not (self.is_rust or any(map(_is_bitcode, kept)))

    @property
    def lto_programs(self) -> list[Program]:
        return [p for p in self.programs if p.link and p.link.lto]

    def link_time_modules(self, program: Program) -> list[Module]:
        modules = (self._known.get(name) for name in program.modules)
        return [m for m in modules if m and m.name not in self.linked_names]

    def link_cost(self, program: Program) -> int:
        return max(len(self.link_time_modules(program)), 1)

    def link(
        self,
        program: Program,
        compiles: Mapping[str, JobResult],
        links: Mapping[str, JobResult],
    ) -> Link:
        """Its link, of these compiles' outputs and these links' libraries."""
        corpus, step = self._homes[program.name], program.link
        assert step
        inputs: dict[Piece, Path] = {}
        contents = []
        for piece in step.pieces:
            made = compiles.get(piece.module) or links.get(piece.program)
            inputs[piece] = made.file.path if made else self._kept(corpus, piece)
            contents.append(made.file.digest if made else piece.file)
        step, added = corpus.edits.apply_to_link(step)
        link_time = self.link_time_modules(program)
        majors = {module.llvm_major for module in link_time}
        return Link(
            program.lto_name if step.lto else program.name,
            step,
            inputs,
            digest(step_digest(step), *added, *contents),
            corpus.root,
            corpus.is_trusted,
            added,
            self.link_cost(program),
            sum(module.bitcode_bytes for module in link_time),
            needs_clangs_lld=bool(majors - {None, self.llvm_major}),
        )

    @functools.cached_property
    def _present(self) -> set[Path]:
        return {
            p for c in self.selection.corpora for p in (c.root / KEPT_DIR).glob("*")
        }

    def _kept(self, corpus: Corpus, piece: Piece) -> Path:
        if (path := corpus.root / KEPT_DIR / piece.file) not in self._present:
            raise UserError(
                f"The corpus has lost {path}, its copy of {piece.name}. {WITHOUT_LINKS}"
            )
        return path

    @functools.cached_property
    def links_digest(self) -> str:
        """Of all that a size depends on, beyond the modules and the compiler."""
        parts = [m.digest for m in self._known.values() if m.is_lto_source]
        for program in self.programs:
            if program.link:
                step, added = self._homes[program.name].edits.apply_to_link(
                    program.link
                )
                parts += [program.name, step_digest(step), *added]
        return digest(*parts)[:16] if parts else "none"


def _is_bitcode(path: Path) -> bool:
    with path.open("rb") as file:
        return is_bitcode(file.read(4))


def step_digest(step: LinkStep) -> str:
    pieces = (f"{piece.name}\0{piece.module}\0{piece.file}" for piece in step.pieces)
    return digest(
        step.linker,
        step.directory,
        step.output,
        *step.arguments,
        *filter(None, [step.wasm_opt]),
        *step.archives,
        *pieces,
        *map(step_digest, step.earlier),
    )
