// On x86-64, LLVM's outliner looks at neither sections nor hardening. This
// keeps it from the functions that must hold all of their own code, or be fast.
//
//   define void @f() section "ram"
//     =>   define void @f() "nooutline" section "ram"
#include "Passes/Passes.h"
#include "llvm/Analysis/CFG.h"

using namespace llvm;

namespace compiler_opt {

/// It knows nothing of blocks, so one loop rules out a whole function.
static bool mayBeHot(const Function &F) {
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> Loops;
  if (estimatedCalls(F))
    FindFunctionBackedges(F, Loops);
  return isCalledOften(F) || !Loops.empty();
}

static void protectFromOutliner(Module &M, ModuleAnalysisManager &,
                                PassContext &) {
  for (Function &F : M)
    if (!F.isDeclaration() &&
        (!namedSection(F).empty() || isInstrumented(F) ||
         isInterruptHandler(F) || F.hasFnAttribute(LeftAlone) || mayBeHot(F)))
      F.addFnAttr("nooutline");
}

static NamedPass ProtectFromOutlinerPass("protect-from-outliner",
                                         Moment::AfterOptimizer,
                                         protectFromOutliner);

} // namespace compiler_opt
