// Keeps one of each set of equal functions, by LLVM's own pass. Unlike a
// linker, it also merges those that have exception tables.
//
//   call @first(); call @equal_second()   =>   call @first(); call @first()
#include "Passes/Passes.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace compiler_opt {

static void mergeFunctions(Module &M, ModuleAnalysisManager &Analyses,
                           PassContext &Context) {
  ModulePassManager Passes;
  cantFail(Context.Builder.parsePassPipeline(Passes, "mergefunc"));
  Passes.run(M, Analyses);
}

static NamedPass MergeFunctionsPass("merge-functions", Moment::AfterOptimizer,
                                    mergeFunctions);

} // namespace compiler_opt
