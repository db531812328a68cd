"""What `evaluate` found."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from compiler_opt.build.comparison import Comparison, total_of
from compiler_opt.report.footprint import Footprints
from compiler_opt.report.treatment import Treatments
from compiler_opt.stored.formats import EVALUATION_FORMAT


@dataclasses.dataclass(frozen=True)
class ProgramSizes:
    name: str
    # The sum of the objects, and that sum with each shared function counted once.
    objects: Comparison
    estimate: Comparison
    # The size after a real link, where there was one.
    linked: Comparison | None
    # False for the modules that no link took in, in a corpus that has links.
    counted: bool = True
    footprints: Footprints | None = None

    @property
    def size(self) -> Comparison:
        return self.linked or self.estimate

    @property
    def kind(self) -> str:
        if not self.counted:
            return "not counted"
        return "relinked" if self.linked else "estimated"


@dataclasses.dataclass(frozen=True)
class TuningUse:
    lines: int
    applied: int

    def __str__(self) -> str:
        return f"{self.applied:,} of the tuning's {self.lines:,} lines still apply."


@dataclasses.dataclass(frozen=True)
class Measurement:
    compiler: str
    policy: str
    programs: list[ProgramSizes]
    # Both by name, from the largest saving to the largest growth. A module's size is
    # its object's. Functions that did not change are left out.
    modules: dict[str, Comparison]
    functions: dict[str, Comparison]
    # What a reader must know to trust the figures.
    caveats: list[str]
    tuning: TuningUse | None = None
    # Whether a relink without the policy is the user's own build.
    is_faithful: bool = True
    # Whether more than sizes differ from the user's own programs. The caveats say what.
    is_harmed: bool = False
    # False where the programs have another linker, which `flags --link` would replace.
    takes_link_flags: bool = True
    is_rust: bool = False
    # False for files that the user has linked.
    is_relinked: bool = True
    # Symbols as the source names them, and without parameters or template arguments.
    names: dict[str, str] = dataclasses.field(default_factory=dict)
    short_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    treatments: Treatments = dataclasses.field(default_factory=dict)

    @property
    def footprints(self) -> dict[str, Footprints]:
        return {p.name: p.footprints for p in self.programs if p.footprints}

    @property
    def fits(self) -> bool:
        return all(r.fits for f in self.footprints.values() for r in f.after.regions)

    def name_of(self, symbol: str) -> str:
        return self.names.get(symbol, symbol)

    @property
    def _counted(self) -> list[ProgramSizes]:
        return [program for program in self.programs if program.counted]

    @property
    def total(self) -> Comparison:
        return total_of(program.size for program in self._counted)

    @property
    def objects(self) -> Comparison:
        return total_of(program.objects for program in self._counted)

    @property
    def is_estimate(self) -> bool:
        return not all(program.linked for program in self._counted)

    @property
    def verdict(self) -> str:
        what = "estimated linked size" if self.is_estimate else "linked size"
        if not self.is_faithful:
            return "No saving can be given, since our links differ from your build's."
        advice = " It does NOT fit." * (not self.fits)
        if not self.policy:
            return f"The {what} is {self.total.after:,} bytes.{advice}"
        advice += " Do NOT ship it: see the warnings." * self.is_harmed
        advice += " This policy does not help here." * (self.total.saved_bytes <= 0)
        return f"The {what} is {self.total.versus('without the policy')}.{advice}"

    @property
    def method(self) -> str:
        relinked = sum(bool(program.linked) for program in self._counted)
        parts = ["A size is text + data, as llvm-size gives them."]
        if any(each.after.gzip for each in self.footprints.values()):
            parts = ["A size is the file's, without its names and debug sections."]
        if any(s.free for f in self.footprints.values() for s in f.after.sections):
            parts.append("What only fills the rest of a region is left out.")
        if relinked and self.is_relinked:
            parts.append(f"Relinked {relinked} of {len(self._counted)} programs.")
        if self.is_estimate:
            parts.append(
                "An estimate counts each comdat function once. It cannot see section "
                "GC or code folding; capture a whole build to relink for real."
            )
        if self.tuning:
            parts.append(str(self.tuning))
        return " ".join(parts)

    @property
    def instructions(self) -> str:
        if self.is_harmed:
            return "`compiler-opt shrink` finds a result that does no such harm."
        if self.is_rust:
            return "To get it, put `compiler-opt flags --cargo` in .cargo/config.toml."
        start = "To get it, add `compiler-opt flags` to every compile line"
        if any(each.after.gzip for each in self.footprints.values()):
            return f"{start}, and `compiler-opt flags --link --wasm` to the link line."
        if self.takes_link_flags:
            return f"{start}, and `compiler-opt flags --link` to the link line."
        return (
            f"{start}. Leave out `flags --link`, which would change your linker to lld."
        )

    def to_json(self) -> dict[str, Any]:
        def rows(sizes: dict[str, Comparison]) -> list[dict[str, Any]]:
            return [{"name": name, **size.fields()} for name, size in sizes.items()]

        return {
            **EVALUATION_FORMAT.header,
            **self.total.fields(),
            **self.total.percentages(),
            "is_faithful": self.is_faithful,
            "is_harmed": self.is_harmed,
            "is_estimate": self.is_estimate,
            "objects": self.objects.fields(),
            "compiler": self.compiler,
            "policy": self.policy,
            "caveats": self.caveats,
            "tuning": self.tuning and vars(self.tuning),
            "programs": [
                {
                    "name": program.name,
                    **program.size.fields(),
                    "relinked": bool(program.linked) and self.is_relinked,
                    "counted": program.counted,
                    "estimate": program.estimate.fields(),
                    "objects": program.objects.fields(),
                    "footprint": program.footprints and program.footprints.to_json(),
                }
                for program in self.programs
            ],
            "modules": rows(self.modules),
            "functions": rows(self.functions),
        }
