// The catalogue's flags that the plugin applies, to a whole module at a time.
#pragma once

#include "outliner.h"
#include "steps.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

namespace {

/// Whether only loads, of at most this alignment, ever see the address.
bool isOnlyLoaded(const llvm::Value &Address, llvm::Align Most) {
  return llvm::all_of(Address.users(), [&](const llvm::User *User) {
    if (auto *Load = llvm::dyn_cast<llvm::LoadInst>(User))
      return Load->getAlign() <= Most;
    return llvm::isa<llvm::GEPOperator>(User) && isOnlyLoaded(*User, Most);
  });
}

void tightenAlignment(llvm::Module &M) {
  for (llvm::GlobalVariable &Table : M.globals()) {
    if (!Table.hasLocalLinkage() || Table.hasSection())
      continue;
    llvm::Align Natural =
        M.getDataLayout().getABITypeAlign(Table.getValueType());
    if (Table.getAlign().valueOrOne() > Natural && isOnlyLoaded(Table, Natural))
      Table.setAlignment(Natural);
  }
  // C++ aligns each member function to 2, for the sake of pointers to them.
  for (llvm::Function &F : M)
    if (takesSteps(F) && F.hasLocalLinkage() && !F.hasAddressTaken() &&
        F.getAlign() == llvm::Align(2))
      F.setAlignment(llvm::MaybeAlign());
}

/// Gives a convention to each function of ours whose every call we can see.
void changeConventions(llvm::Module &M, llvm::CallingConv::ID Convention,
                       llvm::function_ref<bool(const llvm::Function &)> Suits) {
  using namespace llvm;
  auto MustTail = [](const Instruction &I) {
    return isa<CallInst>(I) && cast<CallInst>(I).isMustTailCall();
  };
  auto IsPlainCall = [&](const User *U) {
    auto *Call = dyn_cast<CallInst>(U);
    return Call && !MustTail(*Call) && takesSteps(*Call->getFunction());
  };
  // An unwinder restores only the registers of the usual convention.
  for (Function &F : M)
    if (F.hasLocalLinkage() && F.getCallingConv() == CallingConv::Fast &&
        F.doesNotThrow() && !F.isVarArg() && !F.hasAddressTaken() &&
        !F.hasStructRetAttr() && Suits(F) && takesSteps(F) &&
        all_of(F.users(), IsPlainCall) && none_of(instructions(F), MustTail)) {
      F.setCallingConv(Convention);
      for (User *Call : F.users())
        cast<CallInst>(Call)->setCallingConv(Convention);
    }
}

bool isSmallSharedLeaf(const llvm::Function &F) {
  return F.hasNUsesOrMore(4) && F.getInstructionCount() < 24 &&
         llvm::none_of(
             llvm::instructions(F),
             [](const llvm::Instruction &I) {
               return llvm::isa<llvm::CallBase>(I) &&
                      !llvm::isa<llvm::IntrinsicInst>(I);
             });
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
void sweepLate(llvm::Module &M, llvm::StringRef Action,
               llvm::PassBuilder &Builder,
               llvm::ModuleAnalysisManager &Analyses) {
  using namespace llvm;
  if (Action == "tight-alignment")
    tightenAlignment(M);
  if (Action == "outline-calls")
    offerToOutliner(M);
  if (Action == "preserve-most")
    changeConventions(M, CallingConv::PreserveMost, isSmallSharedLeaf);
  for (Function &F : M) {
    if (Action == "frame-pointers" && takesSteps(F))
      addFramePointer(F, "non-leaf");
    if (Action == "no-unwind-tables" && takesSteps(F))
      F.removeFnAttr(Attribute::UWTable);
  }
  for (GlobalVariable &Constant : M.globals())
    if (Action == "merge-constants" && Constant.isConstant() &&
        Constant.hasLocalLinkage())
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
