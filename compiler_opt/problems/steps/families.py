"""The functions that must take the same steps.

A link folds identical functions into one. It also folds the identical exception tables
of a template's instances, which have one shape, and which one trial serves for.
"""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from compiler_opt.binary.sizes import FunctionSize
from compiler_opt.build.built import Built
from compiler_opt.build.shards import ShardModule
from compiler_opt.plugin.listing import FUNCTION_FEATURES, ListedFunction
from compiler_opt.problems.groups import Groups
from compiler_opt.recipe.tuning import Body

# By program, and then by symbol.
Linked = Mapping[str, Mapping[str, FunctionSize]]


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    # The member that trials compile, and its shard.
    first: ListedFunction
    shard: ShardModule
    bodies: tuple[Body, ...]
    # Those that a link can tell from other functions of their name.
    symbols: tuple[str, ...]

    @property
    def key(self) -> str:
        return str(self.bodies[0])

    @property
    def has_loops_or_switches(self) -> bool:
        features = dict(zip(FUNCTION_FEATURES, self.first.features, strict=True))
        return bool(features["backward_edges"] or features["switch_cases"])

    def code_in(self, linked: Linked) -> int:
        places = {
            (program, functions[symbol].place): functions[symbol].code
            for program, functions in linked.items()
            for symbol in self.symbols
            if symbol in functions
        }
        return sum(places.values())

    def copies_in(self, linked: Linked) -> int:
        found = (
            (program, functions[symbol].place)
            for program, functions in linked.items()
            for symbol in self.symbols
            if symbol in functions
        )
        return len(set(found))


def linked_functions(built: Built) -> Linked:
    return {program.name: built.functions_of(program) for program in built.programs}


def families_of(built: Built, shards: Sequence[ShardModule]) -> list[Family]:
    """Those that the links keep."""
    linked = linked_functions(built)
    live = list(_live(linked, shards))
    bodies_of = collections.defaultdict(set)
    for function, _ in live:
        bodies_of[function.symbol].add(function.body)
    groups = Groups()
    for program in (p for p in built.programs if p.link):
        first_at: dict[tuple[int, int], str] = {}
        for symbol, size in linked[program.name].items():
            if len(bodies := bodies_of.get(symbol, ())) == 1:
                shape = str(min(bodies).shape)
                groups.join(shape, first_at.setdefault(size.place, shape))
    members = collections.defaultdict(list)
    for function, shard in live:
        members[groups.root(str(function.body.shape))].append((function, shard))
    families = []
    for found in members.values():
        symbols = sorted({f.symbol for f, _ in found if len(bodies_of[f.symbol]) == 1})
        shapes = tuple(sorted({function.body for function, _ in found}))
        families.append(Family(*found[0], shapes, tuple(symbols)))
    return families


def _live(
    linked: Linked, shards: Sequence[ShardModule]
) -> Iterator[tuple[ListedFunction, ShardModule]]:
    for shard in shards:
        source = shard.source
        programs = [
            linked[p] for p in source.unit.programs if p in linked
        ] or linked.values()
        for function in shard.functions:
            kept = {
                each[function.symbol].code
                for each in programs
                if function.symbol in each
            }
            own = source.size.functions.get(function.symbol)
            # Of a shared function's copies, a link has kept one, whose size shows.
            if kept and (not own or own.shared_key is None or own.code in kept):
                yield function, shard
