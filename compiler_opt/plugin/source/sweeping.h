// The catalogue's flags that the plugin applies, to a whole module at a time.
#pragma once

#include "outliner.h"
#include "steps.h"

namespace {

/// C++ aligns each member function to 2, for the sake of pointers to them. Any
/// other alignment may be one that the source asks for.
void tightenAlignment(llvm::Module &M) {
  for (llvm::Function &F : M)
    if (takesSteps(F) && F.hasLocalLinkage() && !F.hasAddressTaken() &&
        F.getName().starts_with("_Z") && F.getAlign() == llvm::Align(2))
      F.setAlignment(llvm::MaybeAlign());
}

/// What must come before the optimiser.
void sweepEarly(llvm::Module &M, llvm::StringRef Action) {
  for (llvm::Function &F : M)
    if (Action == "for-size" && !F.isDeclaration() && !isOffLimits(F) &&
        !isForSize(F)) {
      F.addFnAttr(llvm::Attribute::OptimizeForSize);
      F.addFnAttr(llvm::Attribute::MinSize);
    }
}

/// What comes just before the steps.
void sweepLate(llvm::Module &M, llvm::StringRef Action, bool IsLinking,
               llvm::PassBuilder &Builder,
               llvm::ModuleAnalysisManager &Analyses) {
  using namespace llvm;
  if (Action == "tight-alignment")
    tightenAlignment(M);
  if (Action == "outline-calls")
    offerToOutliner(M, IsLinking, Builder.TM->getFunctionSections());
  for (Function &F : M) {
    if (Action == "frame-pointers" && takesSteps(F))
      addFramePointer(F, "non-leaf");
    if (Action == "no-unwind-tables" && takesSteps(F))
      F.removeFnAttr(Attribute::UWTable);
  }
  for (GlobalVariable &Constant : M.globals())
    if (Action == "merge-constants" && Constant.isConstant() &&
        Constant.hasLocalLinkage() && !Constant.hasSection())
      Constant.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Analyses.invalidate(M, PreservedAnalyses::none());
  if (Action == "merge-functions") {
    ModulePassManager Passes;
    cantFail(Builder.parsePassPipeline(Passes, "mergefunc"));
    Passes.run(M, Analyses);
  }
  auto &OfFunctions =
      Analyses.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
  for (Function &F : M)
    if (Action == "hoist-and-sink" && takesSteps(F))
      applySteps(F, {"passes:gvn-hoist,gvn-sink,simplifycfg"}, Builder,
                 OfFunctions);
}

} // namespace
