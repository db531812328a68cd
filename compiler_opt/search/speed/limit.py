"""What the user asks about speed."""

import dataclasses
import math
from pathlib import Path

from compiler_opt.base.files import digest

DEFAULT_PERCENT = 2.0


@dataclasses.dataclass(frozen=True)
class SpeedLimit:
    # Infinite for `--max_slowdown=any`.
    percent: float = DEFAULT_PERCENT
    benchmark: str | None = None
    # One of LLVM's.
    profile: Path | None = None

    @property
    def is_set(self) -> bool:
        return math.isfinite(self.percent)

    @property
    def is_unchecked(self) -> bool:
        """Whether speed matters, and nothing would show a loss of it."""
        return self.is_set and not self.benchmark

    @property
    def identity(self) -> list[str]:
        """A search resumes only under the same one."""
        if not self.is_set:
            return []
        profile = digest(self.profile.read_bytes()) if self.profile else ""
        return [f"slowdown {self.percent}", self.benchmark or "", profile]
