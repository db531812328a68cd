"""The settings that a sweep compares, each checked before any of them runs."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence

import gin

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.base.gin_files import for_keeping, parse_gin
from compiler_opt.build.workload import Workload

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.""", re.DOTALL)
_SET_BY_SWEEP = re.compile(r"train_eval\.(seed|max_compiles|max_minutes)\s*=")


@dataclasses.dataclass(frozen=True)
class Setting:
    name: str
    # A whole gin file for each stage. A stage starts from the policy of the one before.
    stages: tuple[str, ...]

    @property
    def key(self) -> str:
        return digest(*self.stages)[:12]


def parse_axis(text: str) -> list[str]:
    """'NAME=[A, B]' gives the bindings 'NAME=A' and 'NAME=B'."""
    match = re.fullmatch(r"\s*([\w./]+)\s*=\s*\[(.*)\]\s*", text, re.DOTALL)
    values, depth = [""], 0
    # The values are gin's, such as @references, and so Python cannot parse the list.
    for token in _TOKEN.findall(match[2] if match else ""):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token
    values = list(dict.fromkeys(filter(None, map(str.strip, values))))
    if not match or not values or depth:
        raise UserError(
            f"--grid={text} is not a binding and a list of its values, as in "
            "--grid='Rehearsal.anchor=[0.1, 0.3]'."
        )
    return [f"{match[1]}={value}" for value in values]


def checked_settings(
    configs: Sequence[str],
    grid: Sequence[str],
    shared: tuple[Sequence[str], Sequence[str]],
    check: Callable[[], Workload],
) -> dict[Setting, Workload]:
    """Each setting, and the workload of its last stage.

    `shared` has gin files and bindings for all. `check` tries the parsed ones.
    """
    files, bindings = shared
    axes = list(map(parse_axis, grid))
    if len({axis[0].partition("=")[0] for axis in axes}) < len(axes):
        raise UserError("Two --grid flags name one binding. Join their lists.")
    for binding in [*bindings, *itertools.chain(*axes)]:
        if _SET_BY_SWEEP.search(binding):
            raise UserError(
                f"A sweep sets {binding} itself. Use --seeds, --max_compiles or "
                "--max_minutes."
            )
    settings: dict[str, Setting] = {}
    workloads = {}
    for config, *point in itertools.product(dict.fromkeys(configs), *axes):
        name, stages = " ".join([config, *point]), []
        for file in config.split("+"):
            gin.clear_config()
            try:
                parse_gin([file, *files], [*bindings, *point])
                workload = check()
            except UserError as error:
                raise UserError(f"In the setting '{name}': {error}") from None
            stages.append(for_keeping(gin.config_str()))
        setting = Setting(name, tuple(stages))
        if (twin := settings.setdefault(setting.key, setting)) is not setting:
            raise UserError(f"The settings '{twin.name}' and '{name}' are the same.")
        workloads[setting] = workload
    return workloads
