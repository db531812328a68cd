// How often a function runs, as far as a tuning says or we can guess.
#pragma once

#include "llvm/IR/Constants.h"
#include "llvm/IR/Function.h"

namespace compiler_opt {

/// A tuning names it as hot. The value lists the checksums of its cold blocks.
constexpr const char *IsHot = "compiler-opt-hot";
/// A search wants to see where each of its blocks lies.
constexpr const char *LabelsBlocks = "compiler-opt-label-blocks";
/// This one is metadata, since LLVM merges only functions of equal attributes.
constexpr const char *EstimatedCalls = "compiler_opt.calls";

/// From Estimate.cpp. It is 0 where speed is measured, or does not matter.
inline double estimatedCalls(const llvm::Function &F) {
  const llvm::MDNode *Node = F.getMetadata(EstimatedCalls);
  return Node ? llvm::mdconst::extract<llvm::ConstantFP>(Node->getOperand(0))
                    ->getValueAPF()
                    .convertToDouble()
              : 0;
}

/// Whether its prologue and epilogue must get no longer.
inline bool isCalledOften(const llvm::Function &F) {
  constexpr double Often = 200;
  return F.hasFnAttribute(IsHot) || estimatedCalls(F) >= Often;
}

} // namespace compiler_opt
