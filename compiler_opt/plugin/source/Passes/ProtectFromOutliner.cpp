// On x86-64, LLVM's outliner looks at neither sections nor hardening. This
// keeps it from the functions that must hold all of their own code.
//
//   define void @f() section "ram"
//     =>   define void @f() "nooutline" section "ram"
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void protectFromOutliner(Module &M, ModuleAnalysisManager &,
                                PassContext &) {
  for (Function &F : M)
    if (!F.isDeclaration() &&
        (!namedSection(F).empty() || isInstrumented(F) ||
         isInterruptHandler(F) || F.hasFnAttribute(LeftAlone)))
      F.addFnAttr("nooutline");
}

static NamedPass ProtectFromOutlinerPass("protect-from-outliner",
                                         Moment::AfterOptimizer,
                                         protectFromOutliner);

} // namespace compiler_opt
