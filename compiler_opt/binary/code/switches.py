"""Where a jump through a table can lead within its function."""

import itertools

from compiler_opt.binary.code.constants import Constants
from compiler_opt.binary.code.instruction import Flow
from compiler_opt.binary.code.program import Body, Function, Program
from compiler_opt.binary.code.values import Entry, Indexed

# GCC moves a function's unlikely code into a symbol of its own.
COLD_PART = ".cold"


def cases_of(
    value: Entry | Indexed,
    function: Function,
    body: Body,
    program: Program,
    constants: Constants,
) -> set[int]:
    """Empty if the jump is not a switch of this function."""

    def is_code(address: int) -> bool:
        if address in body.index:
            return body.rows[body.index[address]][2].flow is not Flow.DATA
        parts = program.functions_at(address, function.section)
        return any(part.name == function.name + COLD_PART for part in parts)

    places = value.places if isinstance(value, Entry) else value
    stop = places.base + places.stride * places.limit if places.limit else 1 << 64
    if isinstance(value, Indexed):  # It jumps into a row of branches.
        row = range(program.elf.code_address(value.base), stop, value.stride)
        return set(itertools.takewhile(is_code, row)) if value.stride > 1 else set()
    is_inline, cases = places.base in function.extent, set[int]()
    for place, pointer in constants.values(value, stop, function):
        if pointer is None or (is_inline and place in body.index and is_code(place)):
            break
        case = program.elf.code_address(pointer)
        if case == function.start:
            break
        if is_code(case):
            # With no bound we may read on into another table, whose distances lead just
            # anywhere. A true case in the middle of a block is reached from its start.
            is_sure = places.limit or is_inline or not value.addend
            if is_sure or _starts_block(body, case):
                cases.add(case)
        elif not (
            case == function.extent.stop or places.limit or (is_inline and cases)
        ):
            break
    return cases


def _starts_block(body: Body, address: int) -> bool:
    if address in body.jump_targets or not (row := body.index.get(address)):
        return True
    before = body.rows[row - 1][2]
    return before.flow is not Flow.NEXT or before.is_padding
