"""Whether a RISC-V program's gp can be trusted, as `--relax-gp` does."""

from collections.abc import Iterable

from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.code.instruction import PC, Flow, Instruction, State
from compiler_opt.binary.code.values import Value

_GP = "gp"
_MOST_INSTRUCTIONS_BEFORE = 256


class _NoMemory:
    def load(self, address: Value, size: int, is_signed: bool) -> Value:
        return None

    def mention(self, address: Value) -> None:
        pass


def _execute(address: int, instruction: Instruction, state: State) -> None:
    if instruction.pc:
        state[PC] = address + instruction.pc[0]
    for effect in instruction.effects:
        effect(state, _NoMemory())


def doubt_about_gp(graph: CallGraph) -> str | None:
    """None if the start-up code sets it first, and nothing gives it another value."""
    if (wanted := graph.program.elf.value_of(b"__global_pointer$")) is None:
        return None
    if not _is_set_at_start(graph, wanted):
        return "does not set gp as it starts"
    for function in graph.program.functions:
        if _spoils(graph.program.body_of(function).rows, wanted):
            return f"gives gp another value in {function.name}"
    return None


def _is_set_at_start(graph: CallGraph, wanted: int) -> bool:
    program, address = graph.program, graph.program.elf.entry
    state: State = {}
    for _ in range(_MOST_INSTRUCTIONS_BEFORE):
        bodies = map(graph.body_of, program.functions_at(address))
        if not (body := next((b for b in bodies if address in b.index), None)):
            return False
        _, following, instruction = body.rows[body.index[address]]
        _execute(address, instruction, state)
        if state.get(_GP) == wanted:
            return True
        if instruction.flow is Flow.NEXT or instruction.condition:
            address = following
        elif instruction.flow is Flow.JUMP and isinstance(instruction.target, int):
            address = instruction.target
        else:
            return False
    return False


def _spoils(rows: Iterable[tuple[int, int, Instruction]], wanted: int) -> bool:
    state: State = {_GP: wanted}
    for address, _, instruction in rows:
        if _GP in instruction.writes:
            _execute(address, instruction, state)
        elif state.get(_GP) != wanted:
            return True
    return False
