"""Turns a capture's records into a corpus."""

import collections
import dataclasses
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from compiler_opt.base.files import digest
from compiler_opt.binary.sizes import measure, measure_bytes
from compiler_opt.corpus.capture.blind_spots import Embedding, unbuilt_objects
from compiler_opt.corpus.capture.lineage import Lineage, Record
from compiler_opt.corpus.capture.lto import (
    LinkTimeModule,
    foreign_command,
    link_time_command,
    link_time_modules,
)
from compiler_opt.corpus.capture.records import Records, first_error
from compiler_opt.corpus.command_line import without_lto
from compiler_opt.corpus.commands import Commands, Invocation, Origin, write_commands
from compiler_opt.corpus.corpus import write_description, write_module
from compiler_opt.corpus.links import (
    KEPT_DIR,
    Links,
    LinkStep,
    Piece,
    Program,
    write_links,
)
from compiler_opt.corpus.relink import Link, prepare, relink, run_in
from compiler_opt.toolchain.clang import Clang, identify
from compiler_opt.toolchain.driver import (
    optimization_level,
    optimizes_for_size,
    target_of,
    unreadable_format,
)
from compiler_opt.toolchain.probe import choose_clang
from compiler_opt.toolchain.process import ToolError


@dataclasses.dataclass(frozen=True)
class Captured:
    modules: list[str]
    num_sources: int
    programs: list[Program]
    # The sources that are not compiled for size, by their level.
    other_levels: dict[str, list[str]]
    # LTO sources that no recorded link took in.
    unlinked_lto: list[str]
    # Sources whose objects were changed, on their way to a link, by an unknown step.
    unfollowed: list[str]
    # The object formats, other than ELF and WebAssembly, that its compiles made.
    unreadable: list[str]

    @property
    def overfull(self) -> list[str]:
        return [p.name for p in self.programs if p.link and p.link.full_regions]


def _shortened(paths: Sequence[str]) -> list[str]:
    """Each path, relative to the folder that they all share."""
    normal = [os.path.normpath(path) for path in paths]
    shared = os.path.commonpath([os.path.dirname(path) for path in normal] or ["/"])
    return [os.path.relpath(path, shared) for path in normal]


class Assembler:
    def __init__(self, records: Records, root: Path) -> None:
        self._records, self._root = records, root
        self._compiles = sorted(
            records.all("compile"),
            key=lambda r: (r["source"], r["command"], r["bitcode"]),
        )
        self._stayed = list(records.all("stayed"))
        every = [*self._compiles, *self._stayed]
        for record, name in zip(
            every, _shortened([r["source"] for r in every]), strict=True
        ):
            record["name"] = name
        self._is_gcc = any(record.get("is_gcc") for record in self._compiles)
        # In such a build, all that a search can do is compile for size.
        self._is_for_speed = not any(
            optimizes_for_size(record["command"]) for record in self._compiles
        )
        self._identify = functools.cache(identify)
        self._lineage = Lineage(records, self._compiles)
        self._from_cargo = {record["output"]: record for record in records.all("cargo")}
        self._modules: dict[str, str] = {}  # Names, by content.
        self._names: set[str] = set()
        self._thin: set[str] = set()
        self._merged: list[str] = []
        self._sources: set[str] = set()
        self._distributed: set[str] = set()
        # Programs, by their content.
        self._libraries: dict[str, str] = {}
        # The outputs of LTO compiles that went on into a link or another compile.
        self._taken = {r["continues"] for r in self._compiles} - {None}

    def assemble(self) -> Captured:
        for record in self._compiles:
            if not record["lto"]:
                self._add_compile(record)
        # Of several links to one path, the last is the one that the build left.
        last = {r["output"]: r for r in self._records.all("link")}
        for later in self._records.all("wasm-opt"):
            if (link := last.get(later["output"])) and link["time"] < later["time"]:
                link.update(
                    wasm_opt=later["wasm_opt"], built_bytes=later["built_bytes"]
                )
        self._check_earlier_steps()
        compiles_in = self._lineage.compiles_in
        links = [
            r for _, r in sorted(last.items()) if compiles_in(r) or r["has_bitcode"]
        ]
        linked = {id(record) for link in links for record in compiles_in(link)}
        self._unlinked = [
            r
            for r in self._compiles
            if id(r) not in linked and optimizes_for_size(r["command"])
        ]
        named = dict(
            zip(_shortened(list(map(self._path_of, links))), links, strict=True)
        )
        self._libraries = {link["made"]: name for name, link in named.items()}
        self._embedding = Embedding(named, self._records)
        programs = [self._program(name, link) for name, link in named.items()]
        programs = [program for program in programs if program.modules]
        unlinked = [
            r for r in self._compiles if r["lto"] and r["object"] not in self._taken
        ]
        for record in unlinked:
            self._add_compile({**record, "command": without_lto(record["command"])})
        profiles = {
            path: key for r in self._compiles for path, key in r["profiles"].items()
        }
        self._keep(profiles.values())

        modules = sorted(self._names - self._sources)
        write_description(self._root, modules, has_thinlto=self._thin == set(modules))
        lost = {r["output"] for r in self._records.all("unrecorded")} - last.keys()
        write_links(
            self._root,
            Links(
                tuple(programs),
                tuple(self._merged),
                profiles,
                lto_sources=tuple(sorted(self._sources)),
                distributed_modules=tuple(sorted(self._distributed)),
                unrecorded=tuple(sorted(map(os.path.basename, lost))),
            ),
        )
        write_commands(self._root, self._commands(named))
        levels = collections.defaultdict(list)
        for record in self._compiles:
            if not optimizes_for_size(record["command"]):
                levels[optimization_level(record["command"])].append(record["name"])
        unfollowed = {
            name
            for r in last.values()
            for name in self._lineage.unfollowed(r, self._unlinked)
        }
        formats = {
            unreadable_format(target_of(r["command"]) or "") for r in self._compiles
        }
        return Captured(
            modules,
            len({record["source"] for record in self._compiles}),
            programs,
            levels,
            [r["name"] for r in unlinked],
            sorted(unfollowed),
            sorted(filter(None, formats)),
        )

    def _commands(self, links: Mapping[str, Record]) -> Commands:
        numbers: dict[str, int] = {}

        def origin(record: Record) -> Origin:
            number = numbers.setdefault(record["driver"], len(numbers))
            return Origin(number, record["seconds"], record.get("source", ""))

        modules = {
            record[role]: origin(record)
            for record in self._compiles
            for role in ("module", "lto_source")
            if role in record and record.get("driver")
        }
        cargo = next(map(origin, self._from_cargo.values()), None)
        for link in links.values() if self._is_gcc else ():
            link["driver"] = link["gcc_driver"]
        programs = {n: origin(r) for n, r in links.items() if r["driver"] and not cargo}
        kept = (json.loads(self._records.kept(key).read_bytes()) for key in numbers)
        invocations = tuple(Invocation(**command) for command in kept)
        return Commands(invocations, modules, programs, cargo)

    def _path_of(self, link: Record) -> str:
        """Cargo links to a name with a hash, and then copies the program."""
        if cargo := self._from_cargo.get(link["output"]):
            return os.path.join(os.path.dirname(link["output"]), cargo["name"])
        return link["output"]

    def _check_earlier_steps(self) -> None:
        """Follows only those that give the same object again, in a copy of the tree."""
        for record in self._records.all("earlier"):
            if self._lineage.step_of(record["made"]) != record:
                continue
            step = _step(record, lambda name, key, used: Piece(name, file=key))
            inputs = {piece: self._records.kept(piece.file) for piece in step.pieces}
            clang = identify(self._lineage.compiles_in(record)[0]["clang"])
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    link = Link("", step, inputs, "", self._root)
                    made = prepare(link, clang, Path(scratch), run_in).read_bytes()
                    if measure_bytes(made) == measure_bytes(
                        self._as_made(record, made)
                    ):
                        continue
                    problem = "it gives another object"
                except ToolError as error:
                    problem = first_error(error)
            self._lineage.give_up(record)
            name = os.path.basename(record["output"])
            self._records.skip(name, f"a step that cannot be repeated: {problem}")

    def _as_made(self, record: Record, again: bytes) -> bytes:
        """It is kept only if a later step took it in."""
        kept = self._records.kept(record["made"])
        return kept.read_bytes() if kept.exists() else again

    def _add_compile(self, record: Record, is_source: bool = False) -> str:
        """Returns the name of its module, or of its LTO source."""
        if (role := "lto_source" if is_source else "module") not in record:
            bitcode = self._records.kept(record["bitcode"]).read_bytes()
            index = record["index"] and self._records.kept(record["index"]).read_bytes()
            name = record["name"]
            record[role] = self._add_module(
                name, bitcode, record["command"], index, role
            )
            if is_source:
                self._sources.add(record[role])
            elif index:
                self._distributed.add(record[role])
        return record[role]

    def _add_module(
        self,
        wanted: str,
        bitcode: bytes,
        command: Sequence[str],
        index: bytes | None = None,
        role: str = "module",
    ) -> str:
        """Returns the module's name. The same module is kept only once."""
        key = digest(role, bitcode, *command)
        if key in self._modules:
            return self._modules[key]
        name, copies = wanted, 1
        while name in self._names:
            copies += 1
            name = f"{wanted}~{copies}"
        self._modules[key] = name
        self._names.add(name)
        write_module(self._root, name, bitcode, command, index)
        if index:
            self._thin.add(name)
        return name

    def _keep(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self._root / KEPT_DIR).mkdir(exist_ok=True)
            if not (self._root / KEPT_DIR / key).exists():
                shutil.copyfile(self._records.kept(key), self._root / KEPT_DIR / key)

    def _piece(self, link: Record, name: str, key: str, used: bool = True) -> Piece:
        record = self._lineage.compile_of(key) if used else None
        if record:
            self._taken.add(key)
        if record and optimizes_for_size(record["command"]) and not self._is_gcc:
            return Piece(name, module=self._add_compile(record, _is_lto(record, link)))
        self._keep([key])
        if record:  # Only a recipe with flags for every compile needs its module.
            return Piece(name, self._add_compile(record, _is_lto(record, link)), key)
        return Piece(name, file=key, program=self._libraries.get(key, ""))

    def _program(self, name: str, link: Record) -> Program:
        as_built, earlier, numbers = {}, list[LinkStep](), dict[str, int]()

        def piece(name: str, key: str, used: bool) -> Piece:
            if used and (record := self._lineage.step_of(key)):
                if key not in numbers:
                    earlier.append(_step(record, piece, self._lineage.compiles_of))
                    numbers[key] = len(earlier)
                return Piece(name, made_by=numbers[key])
            found = self._piece(link, name, key, used)
            as_built[found] = self._records.kept(key)
            return found

        compiles = self._lineage.compiles_in(link)
        lto = [record for record in compiles if _is_lto(record, link)]
        cargo = self._from_cargo.get(link["output"])
        step = _step(link, piece, self._lineage.compiles_of)
        step = dataclasses.replace(
            step,
            output=os.path.basename(link["output"]),
            # A library from elsewhere may be bitcode too.
            lto=bool(lto) or link["has_bitcode"],
            had_policy=any(record["had_policy"] for record in (link, *compiles)),
            earlier=tuple(earlier),
            unfollowed=tuple(self._lineage.unfollowed(link, self._unlinked)),
            rustc_bytes=cargo["own_bytes"] if cargo else None,
            embedded=tuple(self._embedding.programs_in(name)),
        )
        if self._is_gcc:
            keys = {piece.file for piece in as_built}
            step = dataclasses.replace(
                step,
                is_gcc=True,
                stayed={
                    r["name"]: r["reason"] for r in self._stayed if r["object"] in keys
                },
                for_speed=tuple(
                    sorted({r["name"] for r in compiles if r["is_for_speed"]})
                ),
            )
        elif link["has_bitcode"] and (cargo or not compiles):
            step = dataclasses.replace(step, front_end="rustc" if cargo else "unknown")
        elif compiles and not step.unfollowed:
            clang = self._identify(compiles[0]["clang"])
            unbuilt = unbuilt_objects(link, self._lineage, self._records, clang)
            step = dataclasses.replace(step, unbuilt=tuple(unbuilt))
        modules = [
            p.module
            for p in step.pieces
            if p.module
            and (self._is_gcc or self._is_for_speed or not p.file)
            and p.module not in self._sources
        ]
        program = Program(name, (), step)
        again = Link(program.lto_name, step, as_built, "", self._root, is_trusted=True)
        try:
            if step.full_regions:
                step = _measured(again, _clang_for(link, compiles))
            for_size = [r for r in lto if optimizes_for_size(r["command"])]
            if (
                samples := lto
                if self._is_for_speed and not step.front_end
                else for_size
            ):
                modules += self._link_time_modules(again, samples[0], lto)
            elif step.front_end:
                modules += self._foreign_modules(again, _clang_for(link, ()))
        except (ToolError, OSError) as error:
            self._records.skip(name, f"a link that failed: {first_error(error)}")
            self._records.add("unrecorded", output=name)
            self._taken -= {record["object"] for record in lto}
            return program
        return Program(name, tuple(dict.fromkeys(modules)), step)

    def _link_time_modules(
        self, link: Link, sample: Record, compiles: Sequence[Record]
    ) -> list[str]:
        command = link_time_command(sample["command"], link.step)
        has_full = any(record["lto"] == "full" for record in compiles)
        return [
            self._add_link_time(link, found, command)
            for found in link_time_modules(link, identify(sample["clang"]))
            if found.index or has_full
        ]

    def _foreign_modules(self, link: Link, clang: Clang) -> list[str]:
        found = link_time_modules(link, clang)
        # Beside ThinLTO's modules, the merged one is mostly empty.
        found = [module for module in found if module.index] or found
        command = foreign_command(found[0], link.step, clang) if found else ()
        return [self._add_link_time(link, module, command) for module in found]

    def _add_link_time(
        self, link: Link, found: LinkTimeModule, command: Sequence[str]
    ) -> str:
        name = self._add_module(
            f"{link.name}/{found.name}", found.bitcode, command, found.index
        )
        if not found.index:
            self._merged.append(name)
        return name


def _step(
    record: Record,
    piece: Callable[[str, str, bool], Piece],
    compiles_of: Callable[[str], Sequence[Record]] = lambda key: (),
) -> LinkStep:
    files, archives = [], {}
    for path, entry in record["inputs"].items():
        if isinstance(entry, str):
            files.append(piece(path, entry, True))
        elif path in record["whole"] and not any(
            m["used"] and compiles_of(m["file"]) for m in entry
        ):
            # That saves packing it for each link.
            files.append(piece(path, record["whole"][path], True))
        else:
            archives[path] = tuple(
                piece(m["name"], m["file"], m["used"]) for m in entry
            )
    return LinkStep(
        linker=record["linker"],
        directory=record["directory"],
        arguments=tuple(record["arguments"]),
        output=record["output"],
        files=tuple(files),
        archives=archives,
        built_bytes=record.get("built_bytes", 0),
        lto=False,
        built_data_bytes=record.get("built_data_bytes"),
        full_regions=record.get("full_regions", {}),
        is_wasm=record.get("is_wasm", False),
        wasm_opt=record.get("wasm_opt"),
    )


def _clang_for(link: Record, compiles: Sequence[Record]) -> Clang:
    if compiles:
        return identify(compiles[0]["clang"])
    beside = Path(link["linker"]).resolve().with_name("clang")
    return identify(str(beside)) if beside.exists() else choose_clang(None).clang


def _measured(link: Link, clang: Clang) -> LinkStep:
    """The build left no program, so a link with more room gives its size."""
    with tempfile.TemporaryDirectory() as scratch:
        size = measure(relink(link, clang, Path(scratch), run_in).program)
    return dataclasses.replace(
        link.step, built_bytes=size.text, built_data_bytes=size.data
    )


def _is_lto(compile_record: Record, link: Record) -> bool:
    """A fat object holds machine code too, which a linker takes by default."""
    if "-ffat-lto-objects" in compile_record["command"]:
        choices = [a for a in link["arguments"] if a.endswith("-fat-lto-objects")]
        return bool(choices) and "-no-" not in choices[-1]
    return bool(compile_record["lto"])
