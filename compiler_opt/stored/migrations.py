"""Each function changes a parsed document in place, from one version to the next.

A version that only adds fields with defaults needs none. A size that an old version
did not store is None, and whoever needs it measures it again.
"""

import collections
import itertools
import os
from typing import Any

from compiler_opt.toolchain.link_line import is_shared, soname

Document = dict[str, Any]


def links_from_1(links: Document) -> None:
    links["has_every_source"] = False
    # It does not say which program builds a shared library, but the names show it.
    steps = {p["name"]: p["link"] for p in links["programs"] if p.get("link")}
    builders = collections.defaultdict(set)
    for program, step in steps.items():
        if is_shared(step["arguments"]):
            stem, suffix, _ = step["output"].partition(".so")
            for name in (step["output"], stem + suffix, soname(step["arguments"])):
                builders[name or step["output"]].add(program)
    for step in steps.values():
        for piece in itertools.chain(step["files"], *step["archives"].values()):
            found = builders[os.path.basename(piece["name"])]
            piece["program"] = min(found) if len(found) == 1 else ""


def search_from_1(search: Document) -> None:
    # Its sizes are of the text alone, and may be of another link.
    search["links"] = None


def checkpoint_from_1(checkpoint: Document) -> None:
    checkpoint.setdefault("rounds_ahead", [])
    checkpoint.setdefault("evaluations_ahead", [])
