// Merges like instructions at the starts and the ends of branches, by two
// passes that LLVM has and no target runs by default.
//
//   if (c) { x = *p; f(x); } else { x = *p; g(x); }
//     =>   x = *p; if (c) f(x); else g(x);
#include "Passes/Passes.h"
#include "Steps/Steps.h"

using namespace llvm;

namespace compiler_opt {

static void hoistAndSink(Module &M, ModuleAnalysisManager &Analyses,
                         PassContext &Context) {
  for (Function &F : M)
    if (takesSteps(F))
      applySteps(F, {"passes:gvn-hoist,gvn-sink,simplifycfg"}, Context.Builder,
                 functionAnalyses(M, Analyses));
}

static NamedPass HoistAndSinkPass("hoist-and-sink", Moment::AfterOptimizer,
                                  hoistAndSink);

} // namespace compiler_opt
