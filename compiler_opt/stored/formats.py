"""Every stored format, at the version that this release writes (docs/formats.md)."""

from compiler_opt.base.documents import Format
from compiler_opt.stored import migrations

LINKS_FORMAT = Format("compiler_opt links", 3, {1: migrations.links_from_1})
COMMANDS_FORMAT = Format("compiler_opt commands", 1)
POLICY_FORMAT = Format("compiler_opt policy", 3)
TUNING_FORMAT = Format("compiler_opt tuning", 3)
SEARCH_FORMAT = Format("compiler_opt search", 2, {1: migrations.search_from_1})
MOVES_FORMAT = Format("compiler_opt moves", 1)
CHECKPOINT_FORMAT = Format(
    "compiler_opt checkpoint", 2, {1: migrations.checkpoint_from_1}
)
SUMMARY_FORMAT = Format("compiler_opt summary", 1)
EVALUATION_FORMAT = Format("compiler_opt evaluation", 1)
SWEEP_FORMAT = Format("compiler_opt sweep", 2)
TRIAL_FORMAT = Format("compiler_opt trial", 2)
# Each line of metrics.jsonl has this, and no name.
METRICS_VERSION = 1
