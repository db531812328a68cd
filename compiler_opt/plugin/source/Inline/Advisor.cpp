// Puts a policy in charge of the inliner, in code that is optimised for size.
//
// LLVM's own MLInlineAdvisor computes the features and rules out what cannot be
// inlined, so the decisions equal those of the channel and of an embedded
// model.
//
//   int y = twice(x);   =>   int y = x + x;   where the policy or a rule says
//   so
#include "Inline/CallFeatures.h"
#include "Inline/Foresight.h"
#include "Inline/Limits.h"
#include "Inline/Log.h"
#include "Inline/StackGuard.h"
#include "Pipeline.h"

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/NoInferenceModelRunner.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace compiler_opt {
namespace {

// An advisor's factory cannot capture. A pipeline is built and run on one
// thread, and ThinLTO runs several at once.
thread_local Pipeline *Current;

/// The runner only holds the features. Its type changed in LLVM 22.
struct FeatureBuffers {
  LLVMContext &Context;

  std::unique_ptr<MLModelRunner>
  operator()(const std::vector<TensorSpec> &Specs) const {
    return std::make_unique<NoInferenceModelRunner>(Context, Specs);
  }
#if LLVM_VERSION_MAJOR == 19
  operator std::unique_ptr<MLModelRunner>() const {
    return (*this)(FeatureMap);
  }
#endif
};

bool isBeforeLink(InlineContext Context) {
  return Context.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink ||
         Context.LTOPhase == ThinOrFullLTOPhase::FullLTOPreLink;
}

/// Avoids a crash of LLVM's, in its count of a caller's blocks.
class SoundAdvice : public MLInlineAdvice {
public:
  using MLInlineAdvice::MLInlineAdvice;

protected:
  void recordInliningImpl() override {
    unsafe::renewDominators(*this);
    MLInlineAdvice::recordInliningImpl();
  }

  void recordInliningWithCalleeDeletedImpl() override {
    unsafe::renewDominators(*this);
    MLInlineAdvice::recordInliningWithCalleeDeletedImpl();
  }
};

MLInlineAdvisor &asLearned(InlineAdvisor *Advisor) {
  return *static_cast<MLInlineAdvisor *>(Advisor);
}

/// LLVM stops all inlining once a module has doubled. The heuristic's inlining
/// in code for speed must not bring that about.
class UncountedAdvice : public SoundAdvice {
public:
  using SoundAdvice::SoundAdvice;

private:
  void recordInliningImpl() override {
    unsafe::withoutGrowth(asLearned(Advisor),
                          [&] { SoundAdvice::recordInliningImpl(); });
  }

  void recordInliningWithCalleeDeletedImpl() override {
    unsafe::withoutGrowth(asLearned(Advisor), [&] {
      SoundAdvice::recordInliningWithCalleeDeletedImpl();
    });
  }
};

/// Leaves LLVM's counts of the caller to be made again once it is finished.
class UntrackedAdvice : public InlineAdvice {
public:
  using InlineAdvice::InlineAdvice;

private:
  void recordInliningImpl() override {
    unsafe::forgetCounts(asLearned(Advisor), *Caller);
  }

  void recordInliningWithCalleeDeletedImpl() override {
    recordInliningImpl();
    unsafe::noteDeleted(asLearned(Advisor), *Callee);
  }
};

class PolicyAdvisor : public MLInlineAdvisor {
public:
  PolicyAdvisor(Module &M, const Pipeline &P, InlineParams Params,
                InlineContext Context)
      : MLInlineAdvisor(M, *P.Analyses, FeatureBuffers{M.getContext()},
                        [this](CallBase &Call) { return heuristic(Call); }),
        Policy(P.Policy), Inliner(Policy.inliner(P.Context.When, M)),
        IsLinking(P.isLinking()),
        IsNetworkAlone(isBeforeLink(Context) &&
                       Policy.BeforeLink == Prelink::Policy),
        Heuristic(M, FAM, Params, Context), Stack(M, Policy.StackBytes),
        Limits{P.Context.Stock ? &*P.Context.Stock : nullptr, P.Context.When} {
    std::vector<StringRef> Names;
    for (auto [Index, Spec] : enumerate(FeatureMap))
      if (Spec.isElementType<int64_t>() && Spec.getElementCount() == 1) {
        Names.push_back(Spec.name());
        Sources.push_back(ModelRunner->getTensor<int64_t>(Index));
      }
    if (Policy.Logs || &Inliner == &Policy.LinkInlining) {
      Own.emplace(M, Context.LTOPhase == ThinOrFullLTOPhase::ThinLTOPostLink);
      append_range(Names, CallFeatures::Names);
      append_range(Sources, make_pointer_range(Own->Values));
      append_range(Names, Foresight::Names);
      append_range(Sources, make_pointer_range(Foreseen));
      // Looking ahead takes time, which only a network that sees it is worth.
      if (Inliner.empty()
              ? Context.LTOPhase == ThinOrFullLTOPhase::None || IsLinking
              : Inliner.usesAny(Foresight::Names))
        Ahead.emplace(M, P.Context.Builder, FAM, P.Context.When);
    }
    if (Policy.Logs)
      Record.emplace(P.Stem + ".log", M, Names);
    Columns = Inliner.columnsIn(Names);
  }

private:
  bool heuristic(CallBase &Call) {
    std::unique_ptr<InlineAdvice> Advice = Heuristic.getAdvice(Call);
    Advice->recordUnattemptedInlining();
    return Advice->isInliningRecommended();
  }

  std::optional<bool> required(CallBase &Call) {
    return Limits.required(Call, [&] { return heuristic(Call); });
  }

  /// For a call that the policy is not asked about. LLVM has not yet ruled out
  /// those that cannot be inlined, as the heuristic does.
  bool limitedHeuristic(CallBase &Call) {
    if (!heuristic(Call))
      return false;
    if (Call.hasFnAttr(Attribute::AlwaysInline))
      return true;
    std::optional<bool> Required = Limits.required(Call, [] { return true; });
    return Required ? *Required : Stack.admit(Call, [] { return true; });
  }

  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    uint64_t &Spent = Effort[Call.getCaller()->getName()];
    if (Spent > MostEffort)
      return std::make_unique<UntrackedAdvice>(this, Call, getCallerORE(Call),
                                               limitedHeuristic(Call));
    std::unique_ptr<InlineAdvice> Advice = trackedAdvice(Call);
    if (Advice->isInliningRecommended() && !isForcedToStop())
      Spent += getIRSize(*Call.getCaller());
    return Advice;
  }

  std::unique_ptr<InlineAdvice> trackedAdvice(CallBase &Call) {
    Function &Caller = *Call.getCaller();
    // In a link, only attributes tell which functions are built for size.
    const bool IsForSpeed = IsLinking && !isForSize(Caller);
    if (isForcedToStop() && (IsForSpeed || required(Call).value_or(false)))
      return Heuristic.getAdvice(Call);
    if (!IsForSpeed)
      return MLInlineAdvisor::getAdviceImpl(Call);
    // The features of other calls must still take this one into account, which
    // LLVM can do only for reachable calls.
    bool Inlines =
        FAM.getResult<DominatorTreeAnalysis>(Caller).isReachableFromEntry(
            Call.getParent()) &&
        limitedHeuristic(Call);
    return std::make_unique<UncountedAdvice>(this, Call, getCallerORE(Call),
                                             Inlines);
  }

  std::unique_ptr<MLInlineAdvice>
  getAdviceFromModel(CallBase &Call, OptimizationRemarkEmitter &ORE) override {
    const bool IsLeft = Policy.leavesInlining(*Call.getCaller()) ||
                        Policy.leavesInlining(*Call.getCalledFunction());
    const bool IsHeuristic =
        IsLeft || Inliner.empty() || (Policy.OverHeuristic && !IsNetworkAlone);
    std::optional<bool> Usual;
    auto UsualChoice = [&] {
      return Usual ? *Usual : *(Usual = heuristic(Call));
    };
    if (Own)
      Own->describe(Call, UsualChoice(),
                    getCachedFPI(*Call.getCaller()).TotalInstructionCount);
    if (Ahead)
      Foreseen = Ahead->describe(Call);
    SmallVector<int64_t, 96> Values(make_pointee_range(Sources));
    Vector Logits = IsHeuristic ? Vector{0, double(UsualChoice())}
                                : Inliner.outputs(Values, Columns);
    bool Inlines = Logits[1] - Logits[0] > Policy.threshold(Decisions++);
    const InliningRules::Rule *Rule =
        IsLeft || IsNetworkAlone ? nullptr : Policy.Overrides.find(Call, Seen);
    if (Rule)
      Inlines = Rule->Inlines;
    else if (isBeyondForesight(Inlines) ||
             (Inlines && Limits.keepsExportedCopy(*Call.getCalledFunction())))
      Inlines = UsualChoice();
    if (costsSpeed(Call, Inlines))
      Inlines = UsualChoice();
    std::optional<bool> Required = Limits.required(Call, UsualChoice);
    Inlines = Required ? *Required : Inlines && Stack.admit(Call, UsualChoice);
    if (Ahead && !Inlines)
      Ahead->noteKept(Call);
    if (Record)
      Record->addDecision(Call, Values, Logits[0], Logits[1], Inlines,
                          Rule ? Rule->Index : -1);
    return std::make_unique<SoundAdvice>(this, Call, ORE, Inlines);
  }

  /// Whether this decision could cost much more than the look-ahead can see.
  bool isBeyondForesight(bool Inlines) const {
    constexpr int64_t LargestCallee = 2000, Tolerance = 8;
    if (Inlines && Foreseen[Foresight::callee_bytes_] > LargestCallee)
      return true;
    // In ThinLTO, the fate of a callee that other modules can see is up to
    // their calls and to section GC, and the plugin knows of neither.
    return Ahead && Limits.When == Stage::ThinLink &&
           !Foreseen[Foresight::callee_dies_] &&
           (!Inlines || Foreseen[Foresight::expected_saving_] < -Tolerance);
  }

  /// Whether this decision would make the program slower than LLVM's does.
  bool costsSpeed(CallBase &Call, bool Inlines) {
    Function &Caller = *Call.getCaller(), &Callee = *Call.getCalledFunction();
    // A hot loop would move to a function that the tuning takes to be cold.
    if (Inlines)
      return Policy.Hot.has(Callee) && !Policy.Hot.has(Caller) &&
             getCachedFPI(Callee).TopLevelLoopCount;
    if (!Policy.EstimatesSpeed)
      return Policy.Hot.has(Caller);
    // One more call weighs little beside the several that the callee makes.
    if (Foreseen[Foresight::call_growth_calls_] > 0)
      return false;
    constexpr int64_t SmallLeaf = 24;
    const FunctionPropertiesInfo &Counts = getCachedFPI(Caller);
    return (Counts.TotalInstructionCount <= SmallLeaf &&
            Counts.DirectCallsToDefinedFunctions == 1) ||
           FAM.getResult<LoopAnalysis>(Caller).getLoopFor(Call.getParent());
  }

  std::unique_ptr<MLInlineAdvice>
  getMandatoryAdviceImpl(CallBase &Call) override {
    return std::make_unique<SoundAdvice>(this, Call, getCallerORE(Call), true);
  }

  /// LLVM analyses a caller anew after each inlining. Once it has gone through
  /// this many of its instructions, in half a second, the heuristic takes over.
  static constexpr uint64_t MostEffort = 8'000'000;
  StringMap<uint64_t> Effort;
  const Model &Policy;
  const Network &Inliner;
  const bool IsLinking, IsNetworkAlone;
  DefaultInlineAdvisor Heuristic;
  StackGuard Stack;
  const InliningLimits Limits;
  std::vector<const int64_t *> Sources;
  std::vector<size_t> Columns;
  uint64_t Decisions = 0;
  InliningRules::Counts Seen;
  std::optional<CallFeatures> Own;
  std::optional<Foresight> Ahead;
  Foresight::Row Foreseen{};
  std::optional<Log> Record;
};

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext Context) {
  bool HasWork = !Current->isLinking() || any_of(M, [](const Function &F) {
    return !F.isDeclarationForLinker() && isForSize(F);
  });
  Current->IsBeforeLink = isBeforeLink(Context);
  const Model &Policy = Current->Policy;
  if (Policy.NotesInlining)
    return createNotingAdvisor(M, FAM, Params, Context);
  // Profiles depend on what the early inliner does, so LLVM keeps it from its
  // own models too.
  HasWork &= Context.Pass != InlinePass::EarlyInliner;
  if (HasWork && isBeforeLink(Context) &&
      Policy.BeforeLink == Prelink::Deferred)
    return createDeferringAdvisor(M, FAM, Params, Context, Policy);
  HasWork &= Policy.decidesInlining(Current->Context.When, M);
  if (!HasWork ||
      (isBeforeLink(Context) && Policy.BeforeLink == Prelink::Heuristic))
    return new DefaultInlineAdvisor(M, FAM, Params, Context);
  return new PolicyAdvisor(M, *Current, Params, Context);
}

} // namespace

void installAdvisor(Pipeline &P) {
  Current = &P;
  P.Analyses->registerPass(
      [] { return PluginInlineAdvisorAnalysis(createAdvisor); });
}

} // namespace compiler_opt
