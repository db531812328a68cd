"""How full a linker script's memory region is."""

import dataclasses
import re

PRINT_USAGE = "--print-memory-usage"
_AMOUNT = r" *(\d{1,18}) ([KMG]?)B"
_ROW = re.compile(rf"^ *(\S+):{_AMOUNT}{_AMOUNT}", re.MULTILINE)
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


@dataclasses.dataclass(frozen=True)
class Region:
    name: str
    used: int
    size: int
    origin: int = 0
    # By where it is: room that a linker counts as used, and that growth would take.
    free: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def fits(self) -> bool:
        return self.used <= self.size

    def __str__(self) -> str:
        room = "to spare" if self.fits else "OVER"
        return (
            f"{self.name} has {self.used:,} of {self.size:,} bytes, "
            f"{abs(self.size - self.used):,} {room}"
        )


def parse_usage(printed: str) -> tuple[Region, ...]:
    """Of `--print-memory-usage`. A larger unit is used only where it is exact."""
    return tuple(
        Region(name, int(used) * _UNITS[used_unit], int(size) * _UNITS[size_unit])
        for name, used, used_unit, size, size_unit in _ROW.findall(printed)
    )
