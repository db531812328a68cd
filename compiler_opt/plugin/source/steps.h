// Applies one function's steps, which recipe/catalogue.toml describes.
#pragma once

#include "codegen.h"
#include "fail.h"
#include "registers.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Passes/PassBuilder.h"

namespace {

/// Marks a frame pointer that we added, and so may take away again.
constexpr const char *AddedFramePointer = "compiler-opt-frame-pointer";

void addFramePointer(llvm::Function &F, llvm::StringRef Kind) {
  llvm::StringRef Own = F.getFnAttribute("frame-pointer").getValueAsString();
  if (!Own.empty() && Own != "none" && !F.hasFnAttribute(AddedFramePointer))
    return;
  F.addFnAttr(AddedFramePointer);
  F.addFnAttr("frame-pointer", Kind);
}

/// Weights steer the order of blocks, and where values are spilled.
void weighBranches(llvm::Function &F, uint64_t Seed) {
  if (F.hasProfileData())
    return;
  uint64_t Index = 0, OneIn = 1 << Seed % 6;
  for (llvm::BasicBlock &Block : F) {
    llvm::Instruction *Branch = Block.getTerminator();
    if (!llvm::isa<llvm::BranchInst, llvm::SwitchInst>(Branch) ||
        Branch->getNumSuccessors() < 2 || mixed(Seed, Index++) % OneIn)
      continue;
    llvm::SmallVector<uint32_t> Weights;
    while (Weights.size() < Branch->getNumSuccessors())
      Weights.push_back(1 << mixed(mixed(Seed, Index), Weights.size()) % 6);
    Branch->setMetadata(
        llvm::LLVMContext::MD_prof,
        llvm::MDBuilder(F.getContext()).createBranchWeights(Weights));
  }
}

/// Each step is a verb, a colon, and its argument.
void applySteps(llvm::Function &F, llvm::ArrayRef<std::string> Steps,
                llvm::PassBuilder &Builder,
                llvm::FunctionAnalysisManager &Analyses) {
  using namespace llvm;
  sortUses(F);
  for (StringRef Step : Steps) {
    auto [Verb, Argument] = Step.split(':');
    Analyses.invalidate(F, PreservedAnalyses::none());
    if (Verb == "passes") {
      FunctionPassManager Passes;
      if (Error Problem = Builder.parsePassPipeline(Passes, Argument))
        fail("this LLVM cannot run a step of the tuning: %s",
             toString(std::move(Problem)).c_str());
      Passes.run(F, Analyses);
    } else if (Verb == "attribute") {
      auto [Key, Value] = Argument.split('=');
      F.addFnAttr(Key, Value);
    } else if (Verb == "frame-pointer") {
      addFramePointer(F, Argument);
    } else if (Verb == "optsize") {
      F.removeFnAttr(Attribute::MinSize);
      F.addFnAttr(Attribute::OptimizeForSize);
    } else if (Verb == "minsize") {
      F.addFnAttr(Attribute::MinSize);
    } else if (uint64_t Seed; Verb == "layout" && to_integer(Argument, Seed)) {
      weighBranches(F, Seed);
    } else {
      StringRef List = Verb == "skip" ? SkippedPasses : PrioritySeeds;
      StringRef Before = F.getFnAttribute(List).getValueAsString();
      F.addFnAttr(List, (Before + Argument + ",").str());
    }
  }
  Analyses.clear(F, F.getName());
}

} // namespace
