// In a compile for LTO, LLVM inlines calls that only the link can judge, and
// nothing undoes that. This advisor lets it inline only those that cannot make
// their callers larger. The link is asked about the others.
//
//   static int scaled(int x) { return x * table[x] / 1000; }
//   return scaled(a);   =>   the same, until the link
#include "Inline/ByteEstimate.h"
#include "Inline/Limits.h"
#include "Pipeline.h"

using namespace llvm;

namespace compiler_opt {
namespace {

class DeferringAdvisor : public InlineAdvisor {
public:
  DeferringAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                   InlineContext Context, const Model &Policy)
      : InlineAdvisor(M, FAM, Context), Heuristic(M, FAM, Params, Context),
        Policy(Policy), Bytes(M) {}

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    std::unique_ptr<InlineAdvice> Advice = Heuristic.getAdvice(Call);
    if (!Advice->isInliningRecommended())
      return Advice;
    const bool Defers =
        mayDefer(Call) && (isDoubtful(Call) || mayLoseCopy(Call));
    if (Defers || Changed.contains(Call.getCalledFunction()->getName()))
      Changed.insert(Call.getCaller()->getName());
    if (!Defers)
      return Advice;
    Advice->recordUnattemptedInlining();
    return std::make_unique<InlineAdvice>(this, Call, getCallerORE(Call),
                                          false);
  }

  bool mayDefer(const CallBase &Call) const {
    const Function &Caller = *Call.getCaller(),
                   &Callee = *Call.getCalledFunction();
    return isForSize(Caller) && !Call.hasFnAttr(Attribute::AlwaysInline) &&
           !Policy.leavesInlining(Caller) && !Policy.leavesInlining(Callee) &&
           (!isExportedIfKept(Callee) || mayLoseCopy(Call)) &&
           !InliningLimits{nullptr, Stage::BeforeLink}.required(
               Call, [] { return true; });
  }

  bool isDoubtful(CallBase &Call) {
    // Constants and locals let more of the callee fold away.
    const int64_t Allowed = givesKnownValues(Call) ? 8 : 2;
    Function &Callee = *Call.getCalledFunction();
    const auto &Costs = FAM.getResult<TargetIRAnalysis>(Callee);
    return Bytes.growthBy(Call, Bytes.of(Callee, Costs), Costs).Bytes > Allowed;
  }

  /// It is smaller than in the stock build, which may therefore have a copy of
  /// it that others count on.
  bool mayLoseCopy(const CallBase &Call) const {
    const Function &Callee = *Call.getCalledFunction();
    return Changed.contains(Callee.getName()) && isOfferedIfKept(Callee);
  }

  DefaultInlineAdvisor Heuristic;
  const Model &Policy;
  const Estimator Bytes;
  /// The functions that hold a deferred call.
  StringSet<> Changed;
};

} // namespace

InlineAdvisor *createDeferringAdvisor(Module &M, FunctionAnalysisManager &FAM,
                                      InlineParams Params,
                                      InlineContext Context,
                                      const Model &Policy) {
  // The link learns from this bitcode what the stock build calls from each
  // section.
  const bool HasSections =
      any_of(M, [](const Function &F) { return !namedSection(F).empty(); });
  const Triple Target(M.getTargetTriple());
  // There it made all the programs that we train on larger.
  const bool IsThinOnX86 =
      Context.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink && Target.isX86();
  if (HasSections || IsThinOnX86 || !Estimator::knows(Target))
    return new DefaultInlineAdvisor(M, FAM, Params, Context);
  return new DeferringAdvisor(M, FAM, Params, Context, Policy);
}

} // namespace compiler_opt
