"""What a run trains on: modules, LTO links, or shards of their code."""

import dataclasses

from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.jobs import Unit


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    builder: Builder
    by_name: dict[str, Unit]
    # The user's own build, where real links rank the policies.
    baseline: Built | None = None
    # The unit that stands for each module of an LTO link.
    merged_into: dict[str, str] = dataclasses.field(default_factory=dict)
    # Sampling weights. Without them, every unit is as likely as any other.
    chances: dict[str, float] = dataclasses.field(default_factory=dict)
    # The build that the links come from, if their compiles are not the user's own.
    start: Built | None = None

    @property
    def counted(self) -> list[str]:
        """Those that the real links are made of."""
        plan = self.builder.plan
        names = {m.name for m in plan.modules} | {p.lto_name for p in plan.lto_programs}
        return [name for name in self.by_name if name in names]

    @property
    def programs(self) -> dict[str, list[Unit]]:
        """The units of each program that has any."""
        known = self.by_name
        found = {
            p.name: [known[n] for n in (*p.modules, p.lto_name) if n in known]
            for p in self.builder.plan.programs
        }
        return {name: units for name, units in found.items() if units}

    @property
    def judged(self) -> list[Unit]:
        """Those that an evaluation may size."""
        names = self.counted if self.baseline else self.by_name
        return [self.by_name[name] for name in names]
