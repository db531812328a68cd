// C++ aligns each member function to 2, for the sake of pointers to members.
// This drops that padding where no pointer to the function can exist. Any other
// alignment may be one that the source asks for, and stays.
//
//   define internal void @_ZN1A1fEv() align 2   =>   ... @_ZN1A1fEv()
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void tightAlignment(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (isSimpleCode(F) && F.hasLocalLinkage() && !F.hasAddressTaken() &&
        F.getName().starts_with("_Z") && F.getAlign() == Align(2))
      F.setAlignment(MaybeAlign());
}

static NamedPass TightAlignmentPass("tight-alignment", Moment::AfterOptimizer,
                                    tightAlignment);

} // namespace compiler_opt
