// Lets equal private constants share one address, as -fmerge-all-constants
// does. LLVM and the linker do the merging. A constant in a named section
// stays.
//
//   @a = internal constant i32 7
//     =>   @a = internal unnamed_addr constant i32 7
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void mergeConstants(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (GlobalVariable &Constant : M.globals())
    if (Constant.isConstant() && Constant.hasLocalLinkage() &&
        !Constant.hasSection())
      Constant.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
}

static NamedPass MergeConstantsPass("merge-constants", Moment::AfterOptimizer,
                                    mergeConstants);

} // namespace compiler_opt
