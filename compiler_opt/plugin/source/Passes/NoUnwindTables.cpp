// Drops the unwind entries that only profilers and debuggers use. A function
// that an exception can pass through keeps its entry.
//
//   define void @f() nounwind uwtable   =>   define void @f() nounwind
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void noUnwindTables(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (isSimpleCode(F))
      F.removeFnAttr(Attribute::UWTable);
}

static NamedPass NoUnwindTablesPass("no-unwind-tables", Moment::AfterOptimizer,
                                    noUnwindTables);

} // namespace compiler_opt
