"""Names that LLVM and MLGO's tools expect in traces and models."""

DECISION = "inlining_decision"
REWARD = "reward"
LOGITS = "CategoricalProjectionNetwork_logits"

__all__: list[str] = []
