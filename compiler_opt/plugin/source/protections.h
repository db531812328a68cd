// Keeps LLVM's own options and the linker's from code and data that must stay
// as they are. Those act at every level of optimisation, and so this does too.
#pragma once

#include "model.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

namespace {

/// On x86-64, LLVM's outliner looks at neither sections nor hardening.
void protectFromOutliner(llvm::Module &M, const LeftFunctions &Left) {
  for (llvm::Function &F : M)
    if (!F.isDeclaration() && (!namedSection(F).empty() || isInstrumented(F) ||
                               isInterruptHandler(F) || Left.has(F)))
      F.addFnAttr("nooutline");
}

/// lld folds equal sections even where a script keeps them, unless the object
/// says that their addresses matter. It says so of all that has a use.
void protectFromFolding(llvm::Module &M) {
  std::vector<llvm::GlobalValue *> Placed;
  for (llvm::GlobalObject &Global : M.global_objects())
    if (!Global.isDeclarationForLinker() && !namedSection(Global).empty() &&
        !Global.getName().starts_with("llvm.") &&
        Global.getSection() != "llvm.metadata") {
      Global.setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::None);
      Placed.push_back(&Global);
    }
  if (!Placed.empty())
    llvm::appendToCompilerUsed(M, Placed);
}

void protect(llvm::Module &M, const Model &Policy) {
  if (llvm::is_contained(Policy.Protections, "outliner"))
    protectFromOutliner(M, Policy.Left);
  if (llvm::is_contained(Policy.Protections, "folding"))
    protectFromFolding(M);
}

} // namespace
