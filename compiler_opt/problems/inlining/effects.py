"""Splits the difference between two builds into independent effects.

Two functions belong to one effect if a change in one explains a change in the other:
a changed body was inlined into it, or a changed call made its callee come or go.
"""

import collections
import dataclasses

from compiler_opt.problems.groups import Groups
from compiler_opt.problems.inlining.calls import Call, Decided, Namer
from compiler_opt.recipe.trace import plain_name
from compiler_opt.recipe.tuning import Calls


@dataclasses.dataclass
class Effect:
    saved_bytes: float = 0
    functions: set[str] = dataclasses.field(default_factory=set)
    # The calls that were decided differently, and what the first build did there.
    changed: dict[Calls, set[bool]] = dataclasses.field(default_factory=dict)


def _by_pair(calls: list[Call]) -> dict[tuple[str, str], list[bool]]:
    pairs = collections.defaultdict(list)
    for call in calls:
        pairs[call.callee, call.caller].append(call.inlined)
    return pairs


def effects(before: Decided, after: Decided, namer: Namer) -> list[Effect]:
    old, new = before.function_bytes, after.function_bytes
    came_or_went = old.keys() ^ new.keys()
    groups, changed = Groups(), dict[Calls, set[bool]]()
    for module, episode in after.recorded.items():
        if episode is before.recorded[module]:
            continue
        first, second = (
            _by_pair(namer.calls(e)) for e in (before.recorded[module], episode)
        )
        inlined_into, dirty = collections.defaultdict(list), []
        for pair in {**first, **second}:
            (callee, caller), was, now = pair, first.get(pair, []), second.get(pair, [])
            if True in was or True in now:
                inlined_into[callee].append(caller)
            if was != now:
                dirty.append(caller)
                changed.setdefault(Calls(*pair), set()).update(was)
                if plain_name(callee) in came_or_went:
                    groups.join(plain_name(callee), plain_name(caller))
        reached = set(dirty)
        while dirty:
            function = dirty.pop()
            for holder in inlined_into[function]:
                groups.join(plain_name(function), plain_name(holder))
                if holder not in reached:
                    reached.add(holder)
                    dirty.append(holder)

    found: dict[str, Effect] = collections.defaultdict(Effect)
    for calls, was_inlined in changed.items():
        found[groups.root(plain_name(calls.caller))].changed[calls] = was_inlined
    for name in list(groups.parents):
        effect = found[groups.root(name)]
        effect.functions.add(name)
        effect.saved_bytes += old.get(name, 0) - new.get(name, 0)
    return list(found.values())
