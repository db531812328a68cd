// Has code that was compiled for speed optimised as -Oz would. LLVM goes by
// each function's attributes, so it is enough to add them before the optimiser.
//
//   define void @f()   =>   define void @f() minsize optsize
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void forSize(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (!F.isDeclaration() && !isOffLimits(F) && mayDeepen(F) &&
        !isForSize(F) && !F.hasFnAttribute(IsHot)) {
      F.addFnAttr(Attribute::OptimizeForSize);
      F.addFnAttr(Attribute::MinSize);
    }
}

static NamedPass ForSizePass("for-size", Moment::BeforeOptimizer, forSize);

} // namespace compiler_opt
