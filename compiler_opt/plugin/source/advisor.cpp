// Puts a policy in charge of the inliner, in code that is optimised for size.
//
// LLVM's own MLInlineAdvisor computes the features and rules out what cannot be
// inlined, so the decisions equal those of the channel and of an embedded
// model.
#include "call_features.h"
#include "finishing.h"
#include "log.h"
#include "stack.h"
#include "wasm_link.h"

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/NoInferenceModelRunner.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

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
#if LLVM_VERSION_MAJOR < 22
  operator std::unique_ptr<MLModelRunner>() const {
    return (*this)(FeatureMap);
  }
#endif
};

bool isBeforeLink(InlineContext Context) {
  return Context.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink ||
         Context.LTOPhase == ThinOrFullLTOPhase::FullLTOPreLink;
}

/// LLVM 20 to 22 patch the caller's dominator tree after each inlining. That
/// can lose blocks, and then crash (llvm-project#177683), so we make it anew.
class SoundAdvice : public MLInlineAdvice {
public:
  using MLInlineAdvice::MLInlineAdvice;

protected:
  void recordInliningImpl() override {
    renewTree();
    MLInlineAdvice::recordInliningImpl();
  }

  void recordInliningWithCalleeDeletedImpl() override {
    renewTree();
    MLInlineAdvice::recordInliningWithCalleeDeletedImpl();
  }

private:
  void renewTree();
};

/// LLVM stops all inlining once a module has doubled. The heuristic's inlining
/// in code for speed must not bring that about.
class UncountedAdvice : public SoundAdvice {
public:
  using SoundAdvice::SoundAdvice;

private:
  void recordInliningImpl() override {
    uncounted([&] { SoundAdvice::recordInliningImpl(); });
  }

  void recordInliningWithCalleeDeletedImpl() override {
    uncounted([&] { SoundAdvice::recordInliningWithCalleeDeletedImpl(); });
  }

  void uncounted(function_ref<void()> Record) {
    MLInlineAdvisor &Counter = *getAdvisor();
    auto Before = Counter.CurrentIRSize;
    Record();
    Counter.CurrentIRSize = Before;
    Counter.ForceStop = false;
  }
};

/// Leaves LLVM's counts of the caller to be made again once it is finished.
class UntrackedAdvice : public InlineAdvice {
public:
  using InlineAdvice::InlineAdvice;

private:
  MLInlineAdvisor &counter() {
    return *static_cast<MLInlineAdvisor *>(Advisor);
  }

  void recordInliningImpl() override { counter().FPICache.erase(Caller); }

  void recordInliningWithCalleeDeletedImpl() override {
    recordInliningImpl();
    --counter().NodeCount;
    counter().NodesInLastSCC.erase(counter().CG.lookup(*Callee));
    counter().DeadFunctions.insert(Callee);
  }
};

class PolicyAdvisor : public MLInlineAdvisor {
public:
  PolicyAdvisor(Module &M, const Pipeline &P, InlineParams Params,
                InlineContext Context)
      : MLInlineAdvisor(M, *P.Analyses, FeatureBuffers{M.getContext()},
                        [this](CallBase &Call) { return heuristic(Call); }),
        Policy(P.Policy), Inliner(Policy.inliner(P.isLinking())),
        GoesByAttributes(P.GoesByAttributes),
        IsNetworkAlone(isBeforeLink(Context) &&
                       Policy.BeforeLink == Prelink::Policy),
        Heuristic(M, FAM, Params, Context), Stack(M, Policy.StackBytes),
        Limits{P.Stock ? &*P.Stock : nullptr, P.stageOf(M)} {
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
    const bool IsForSpeed = GoesByAttributes && !isForSize(Caller);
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
    const bool IsLeft = Policy.Left.has(*Call.getCaller()) ||
                        Policy.Left.has(*Call.getCalledFunction());
    const bool IsHeuristic =
        IsLeft || Inliner.empty() || (Policy.OverHeuristic && !IsNetworkAlone);
    std::optional<bool> Usual;
    auto UsualChoice = [&] {
      return Usual ? *Usual : *(Usual = heuristic(Call));
    };
    if (Own)
      Own->describe(Call, UsualChoice(),
                    getCachedFPI(*Call.getCaller()).TotalInstructionCount);
    SmallVector<int64_t, 64> Values(make_pointee_range(Sources));
    Vector Logits = IsHeuristic ? Vector{0, double(UsualChoice())}
                                : Inliner.outputs(Values, Columns);
    bool Inlines = Logits[1] - Logits[0] > Policy.threshold(Decisions++);
    const Tuning::Rule *Rule =
        IsLeft || IsNetworkAlone ? nullptr : Policy.Overrides.find(Call, Seen);
    if (Rule)
      Inlines = Rule->Inlines;
    else if (Inlines && Limits.keepsExportedCopy(*Call.getCalledFunction()))
      Inlines = UsualChoice();
    std::optional<bool> Required = Limits.required(Call, UsualChoice);
    Inlines = Required ? *Required : Inlines && Stack.admit(Call, UsualChoice);
    if (Record)
      Record->addDecision(Call, Values, Logits[0], Logits[1], Inlines,
                          Rule ? Rule->Index : -1);
    return std::make_unique<SoundAdvice>(this, Call, ORE, Inlines);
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
  const bool GoesByAttributes, IsNetworkAlone;
  DefaultInlineAdvisor Heuristic;
  StackGuard Stack;
  const InliningLimits Limits;
  std::vector<const int64_t *> Sources;
  std::vector<size_t> Columns;
  uint64_t Decisions = 0;
  Tuning::Counts Seen;
  std::optional<CallFeatures> Own;
  std::optional<Log> Record;
};

void SoundAdvice::renewTree() {
#if LLVM_VERSION_MAJOR >= 20 && LLVM_VERSION_MAJOR < 23
  auto &Owner = *static_cast<PolicyAdvisor *>(Advisor);
  Owner.FAM.getResult<DominatorTreeAnalysis>(*Caller).recalculate(*Caller);
  // What is left of the patch adds edges that the tree has already.
  FPU->DomTreeUpdates.clear();
#endif
}

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext Context) {
  bool HasWork = !Current->GoesByAttributes || any_of(M, [](const Function &F) {
    return !F.isDeclarationForLinker() && isForSize(F);
  });
  Current->IsBeforeLink = isBeforeLink(Context);
  HasWork &= Current->Policy.decidesInlining(Current->isLinking());
  if (isBeforeLink(Context) && Current->Policy.BeforeLink == Prelink::Heuristic)
    HasWork = false;
  // Profiles depend on what the early inliner does, so LLVM keeps it from its
  // own models too.
  if (!HasWork || Context.Pass == InlinePass::EarlyInliner)
    return new DefaultInlineAdvisor(M, FAM, Params, Context);
  return new PolicyAdvisor(M, *Current, Params, Context);
}

/// Called at each extension point that may be a pipeline's first.
void start(Pipeline &P, ModulePassManager &Passes, OptimizationLevel Level,
           Stage First) {
  if (std::exchange(P.HasStarted, true))
    return;
  P.First = First;
  const bool IsLinking = P.isLinking();
  const Model &Policy = P.Policy;
#if LLVM_VERSION_MAJOR < 23
  const bool IsLevelForSize = Level.isOptimizingForSize();
  P.GoesByAttributes = IsLinking;
#else
  // -Os and -Oz are now -O2 with attributes on each function.
  const bool IsLevelForSize = Level != OptimizationLevel::O0;
  P.GoesByAttributes = true;
#endif
  bool IsForSize = IsLevelForSize || (Level != OptimizationLevel::O0 &&
                                      is_contained(Policy.Sweeps, "for-size"));
  bool Finishes = Policy.finishes();
  if (!Policy.Variants.empty()) {
    // A shard is optimised already.
    P.Builder.getPassInstrumentationCallbacks()
        ->registerShouldRunOptionalPassCallback(
            [&P](StringRef, Any) { return P.IsInSteps; });
  } else if (!(IsLinking || IsForSize) ||
             !(Policy.decidesInlining(IsLinking) || Finishes)) {
    return;
  }
  P.IsActive = true;
  Current = &P;
  P.Analyses->registerPass(
      [] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  Passes.addPass(Prepare(P, Level));
  if (Policy.changesFunctions())
    hookRegisterAllocator();
  if (is_contained(Policy.Sweeps, "outline-calls"))
    hookOutliner();
}

} // namespace

extern "C" [[gnu::visibility("default")]] void
registerAdvisor(PassBuilder &Builder, const char *Stem) {
  auto P = std::make_shared<Pipeline>(
      Pipeline{Stem, Model(Reader(Stem + std::string(".model"))), Builder});
  Builder.registerAnalysisRegistrationCallback(
      [P](ModuleAnalysisManager &Analyses) { P->Analyses = &Analyses; });
  auto Starter = [P](Stage First) {
    return [=](ModulePassManager &Passes, OptimizationLevel Level, auto...) {
      start(*P, Passes, Level, First);
    };
  };
  Builder.registerPipelineStartEPCallback(Starter(Stage::Compile));
  // A ThinLTO back end has no pipeline start.
  Builder.registerPipelineEarlySimplificationEPCallback(
      Starter(Stage::ThinLink));
  Builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      Starter(Stage::FullLink));
  auto End = [P](ModulePassManager &Passes, OptimizationLevel, auto...) {
    if (P->IsActive && P->Policy.finishes())
      Passes.addPass(Finish(*P));
    Passes.addPass(Protect(*P));
  };
  Builder.registerOptimizerLastEPCallback(End);
  Builder.registerFullLinkTimeOptimizationLastEPCallback(End);
}

extern "C" [[gnu::visibility("default")]] void hookWasmLink(const char *Stem) {
  hookWasmMachines(
      [=](PassBuilder &Builder) { registerAdvisor(Builder, Stem); });
}
