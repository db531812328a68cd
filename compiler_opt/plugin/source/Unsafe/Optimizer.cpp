// The private members of the pass builder and of the learned inliner.
#include "Unsafe/Unsafe.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace compiler_opt::unsafe {

TargetMachine *machineOf(const PassBuilder &Builder) { return Builder.TM; }

std::unique_ptr<PassBuilder> builderLike(const PassBuilder &Other) {
  return std::make_unique<PassBuilder>(Other.TM, Other.PTO, Other.PGOOpt);
}

void withoutGrowth(MLInlineAdvisor &Advisor, function_ref<void()> Record) {
  auto Before = Advisor.CurrentIRSize;
  Record();
  Advisor.CurrentIRSize = Before;
  Advisor.ForceStop = false;
}

void forgetCounts(MLInlineAdvisor &Advisor, Function &F) {
  Advisor.FPICache.erase(&F);
}

void noteDeleted(MLInlineAdvisor &Advisor, Function &F) {
  --Advisor.NodeCount;
  Advisor.NodesInLastSCC.erase(Advisor.CG.lookup(F));
  Advisor.DeadFunctions.insert(&F);
}

/// LLVM 22 patches the caller's dominator tree after each inlining. That can
/// lose blocks, and then crash (llvm-project#177683).
void renewDominators([[maybe_unused]] MLInlineAdvice &Advice) {
#if LLVM_VERSION_MAJOR == 22
  Function &Caller = *Advice.Caller;
  Advice.getAdvisor()->FAM.getResult<DominatorTreeAnalysis>(Caller).recalculate(
      Caller);
  // What is left of the patch adds edges that the tree has already.
  Advice.FPU->DomTreeUpdates.clear();
#endif
}

} // namespace compiler_opt::unsafe
