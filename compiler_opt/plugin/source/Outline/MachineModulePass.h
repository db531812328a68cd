// A pass over all the machine code of a module.
#pragma once

#include "Steps/Shards.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

template <void (*Run)(llvm::Module &, llvm::MachineModuleInfo &)>
struct MachineModulePass : llvm::ModulePass {
  static inline char ID;
  MachineModulePass() : ModulePass(ID) {}

  llvm::StringRef getPassName() const override { return "compiler_opt"; }

  void getAnalysisUsage(llvm::AnalysisUsage &Usage) const override {
    Usage.addRequired<llvm::MachineModuleInfoWrapperPass>();
    Usage.setPreservesAll();
  }

  bool runOnModule(llvm::Module &M) override {
    Run(M, getAnalysis<llvm::MachineModuleInfoWrapperPass>().getMMI());
    return true;
  }
};

/// `Name` is that of one of LLVM's passes, as -stop-after takes it.
inline void insertAfter(llvm::TargetPassConfig &Config, llvm::StringRef Name,
                        llvm::Pass *Next) {
  Config.insertPass(
      llvm::PassRegistry::getPassRegistry()->getPassInfo(Name)->getTypeInfo(),
      Next);
}

/// Whether a function has this attribute. A trial sizes each function alone, so
/// its copies must share nothing, and do not count.
inline bool isAskedFor(const llvm::Module &M, const char *Attribute) {
  return llvm::any_of(M, [&](const llvm::Function &F) {
    return !F.isDeclaration() && F.hasFnAttribute(Attribute) &&
           !F.getName().starts_with(TrialPrefix);
  });
}

} // namespace compiler_opt
