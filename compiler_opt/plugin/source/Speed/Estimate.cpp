// Guesses how often each function is called, from the loops around its calls
// and around theirs. Prices.h and `isCalledOften` go by the guess.
//
//   for (...) f();   =>   define void @f() !compiler_opt.calls !{double 32.0}
#include "Passes/Passes.h"
#include "Speed/Heat.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"

#include <cmath>

using namespace llvm;

namespace compiler_opt {

static void estimateCalls(Module &M, ModuleAnalysisManager &Analyses,
                          PassContext &) {
  // For a function whose callers we cannot all see.
  constexpr double UnseenCalls = 4;
  // Each level of calls multiplies the error, so a caller's count is damped.
  constexpr double Damping = 0.5;
  constexpr int Levels = 6;
  // A few more instructions weigh most in a function that has few.
  constexpr double UsualInstructions = 40;

  struct Edge {
    const Function *Caller, *Callee;
    double PerCall;
  };
  std::vector<Edge> Edges;
  DenseMap<const Function *, double> Unseen;
  FunctionAnalysisManager &OfFunctions = functionAnalyses(M, Analyses);
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    Unseen[&F] = F.hasAddressTaken() || !F.hasLocalLinkage() ? UnseenCalls : 0;
    const auto &Counts = OfFunctions.getResult<BlockFrequencyAnalysis>(F);
    const double Entries = Counts.getEntryFreq().getFrequency();
    for (const Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I))
        if (const Function *Callee = Call->getCalledFunction();
            Callee && !Callee->isDeclaration())
          Edges.push_back(
              {&F, Callee,
               Counts.getBlockFreq(I.getParent()).getFrequency() / Entries});
    OfFunctions.clear(F, F.getName());
  }
  DenseMap<const Function *, double> Calls = Unseen;
  for (int Level = 0; Level < Levels; ++Level) {
    const auto Before = std::exchange(Calls, Unseen);
    for (const auto &[Caller, Callee, PerCall] : Edges)
      Calls[Callee] += PerCall * std::pow(Before.lookup(Caller), Damping);
  }
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    const double Own = count_if(instructions(F), [](const Instruction &I) {
      return !I.isDebugOrPseudoInst();
    });
    Constant *Guess =
        ConstantFP::get(Type::getDoubleTy(M.getContext()),
                        Calls[&F] * std::max(UsualInstructions / Own, 1.0));
    F.setMetadata(EstimatedCalls,
                  MDNode::get(M.getContext(), ConstantAsMetadata::get(Guess)));
  }
}

static NamedPass EstimateCallsPass("estimate-calls", Moment::AfterOptimizer,
                                   estimateCalls);

} // namespace compiler_opt
