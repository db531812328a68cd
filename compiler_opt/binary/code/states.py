"""Combines what is known on several paths, and learns from a comparison."""

from compiler_opt.binary.code.constants import Constants
from compiler_opt.binary.code.instruction import LOCALS, SP, Source, State
from compiler_opt.binary.code.values import AtEntry, Indexed, Stack, Value

# The conditions that can bound an index, each with its operands swapped.
UNSIGNED = {"lo": "hi", "hi": "lo", "ls": "hs", "hs": "ls"}
_OPPOSITES = "eq ne hs lo mi pl vs vc hi ls ge lt gt le".split()
OPPOSITE = {name: _OPPOSITES[n ^ 1] for n, name in enumerate(_OPPOSITES)}


def depth_of(state: State) -> int:
    return -state[SP].offset


def merged(old: State, new: State, constants: Constants, is_loop: bool) -> State:
    """With `is_loop`, `old` is from an earlier turn, and the result must settle."""
    if old == new:
        return old
    both: State = {}
    for key, a in old.items():
        if (b := new.get(key)) is a or a == b:
            both[key] = a
        elif b is None:
            continue
        elif key == LOCALS:
            both[key] = merged(a, b, constants, is_loop)
        elif key == SP:
            both[key] = Stack(min(a.offset, b.offset))
        elif (value := _either(a, b, constants)) is not None:
            if is_loop and type(a) is Indexed and type(value) is Indexed and value != a:
                if value.base != a.base:
                    continue
                value = value._replace(limit=0)
            both[key] = value
    return both


def _either(a: Value, b: Value, constants: Constants) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        is_choice = constants.is_pointer(a) and constants.is_pointer(b)
        return frozenset((a, b)) if is_choice else constants.math.stepping(a, b)
    return constants.math.either(a, b)


def bound(state: State, a: Source, b: Source, condition: str) -> None:
    """Notes the limit of an index, given that the comparison of `a` with `b` holds."""
    if condition in ("hi", "hs"):
        a, b, condition = b, a, UNSIGNED[condition]
    limit = b if isinstance(b, int) else state.get(b)
    if (
        condition not in ("lo", "ls")
        or isinstance(a, int)
        or not isinstance(limit, int)
    ):
        return
    index = state.get(a, Indexed(0, 1))
    if type(index) is Indexed and index[:2] == (0, 1):
        state[a] = index._replace(limit=limit + (condition == "ls"))
    elif a != SP and not isinstance(index, int | Stack | AtEntry | Indexed):
        state[a] = Indexed(0, 1, limit + (condition == "ls"))
