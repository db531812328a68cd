"""What each role in a run may use: the `resources` bindings."""

import dataclasses

import gin

from compiler_opt.base.errors import check_number


@gin.configurable("resources")
@dataclasses.dataclass(frozen=True)
class Resources:
    num_workers: int | None = None
    compile_seconds: float = 300
    compile_memory_gb: float | None = None
    learner_threads: int = 1
    worker_cache_gb: float = 4
    worker_wait_minutes: float = 10

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None or name not in ("num_workers", "compile_memory_gb"):
                whole = name in ("num_workers", "learner_threads")
                low = 1 if whole else 1e-6
                check_number(f"resources.{name}", value, low, 10**6, whole=whole)
