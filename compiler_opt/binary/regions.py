"""A linker script's memory regions, as `--print-memory-usage` reports them."""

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
    """A linker takes a larger unit only where it is exact."""
    return tuple(
        Region(name, int(used) * _UNITS[used_unit], int(size) * _UNITS[size_unit])
        for name, used, used_unit, size, size_unit in _ROW.findall(printed)
    )
