// The features that tell a network what inlining a call would do to the linked
// program.
#pragma once

#include "Inline/Likeness.h"
#include "Inline/LookAhead.h"
#include "Passes/Passes.h"
#include "Support/FeatureNames.h"

namespace compiler_opt {

class Foresight {
public:
  /// A policy names them, so none may ever change its meaning.
  // clang-format off
#define FEATURES(EACH)                                                         \
  EACH(callee_bytes) EACH(call_growth_bytes) EACH(call_growth_calls)           \
  EACH(call_growth_accesses) EACH(call_growth_branches) EACH(total_growth)     \
  EACH(total_growth_percent) EACH(folded_growth) EACH(mean_call_growth)        \
  EACH(callee_dies) EACH(callee_kept_calls) EACH(callee_copies)                \
  EACH(caller_copies) EACH(callee_folded_uses) EACH(callee_repeated_percent)   \
  EACH(values_across_call) EACH(callee_crossing_values)                        \
  EACH(callee_local_bytes) EACH(caller_local_bytes) EACH(caller_calls)         \
  EACH(caller_size_class) EACH(caller_call_sites) EACH(is_thumb1) EACH(is_arm) \
  EACH(is_riscv) EACH(is_link) EACH(expected_saving)
  // clang-format on
  DECLARE_FEATURES(FEATURES);
#undef FEATURES

  using Row = std::array<int64_t, std::size(Names)>;

  Foresight(const llvm::Module &M, const llvm::PassBuilder &Builder,
            llvm::FunctionAnalysisManager &Analyses, Stage When)
      : Ahead(M, Builder, Analyses), Alike(M), Target(M.getTargetTriple()),
        When(When) {}

  Row describe(llvm::CallBase &Call) {
    using namespace llvm;
    Function &Callee = *Call.getCalledFunction(), &Caller = *Call.getCaller();
    Row Values{};
    SmallVector<CallBase *, MostSites> Sites;
    bool Dies = Callee.hasLocalLinkage() ||
                (When < Stage::ThinLink && Callee.hasLinkOnceLinkage());
    int64_t Uses = 0;
    for (Use &Each : Callee.uses()) {
      auto *Site = dyn_cast<CallBase>(Each.getUser());
      if (Site && Site->getCalledFunction() == &Callee &&
          Site->isCallee(&Each) && Site->getCaller() != &Callee)
        Sites.push_back(Site);
      else
        Dies = false;
      if (++Uses == MostSites)
        break;
    }
    const int64_t Kept = KeptCalls.lookup(Callee.getName());
    const bool MayVanish = Dies && Uses <= MostTriedSites && !Kept;
    const Estimate Body = Ahead.sizeOf(Callee),
                   Growth = Ahead.growthBy(Call, MayVanish);
    int64_t Sum = Growth.Bytes * Sites.size();
    if (MayVanish)
      for (CallBase *Site : Sites)
        Sum += Ahead.growthBy(*Site, true).Bytes - Growth.Bytes;
    const int64_t Mean = Sum / std::max<int64_t>(Sites.size(), 1),
                  Freed = Dies && !Kept ? Body.Bytes : 0,
                  Copies = Alike.copiesOf(Callee),
                  Folded = Alike.foldedUsesOf(Callee);

    Values[callee_bytes_] = Body.Bytes;
    Values[call_growth_bytes_] = Growth.Bytes;
    Values[call_growth_calls_] = Growth.Calls;
    Values[call_growth_accesses_] = Growth.Accesses;
    Values[call_growth_branches_] = Growth.Branches;
    Values[total_growth_] = Sum - Freed;
    Values[total_growth_percent_] = 100 * (Sum - Freed) / (Body.Bytes + 1);
    Values[folded_growth_] = Copies > 1 ? Mean * Folded - Freed : Sum - Freed;
    Values[expected_saving_] = -(
        Freed ? std::min(Values[folded_growth_], Growth.Bytes) : Growth.Bytes);
    Values[mean_call_growth_] = Mean;
    Values[callee_dies_] = Dies;
    Values[callee_kept_calls_] = Kept;
    Values[callee_copies_] = Copies;
    Values[caller_copies_] = Alike.copiesOf(Caller);
    Values[callee_folded_uses_] = Folded;
    Values[is_thumb1_] = isThumb1(Target);
    Values[is_arm_] = Target.isARM() || Target.isThumb();
    Values[is_riscv_] = Target.isRISCV();
    Values[is_link_] = When >= Stage::ThinLink;
    Values[caller_call_sites_] = count_if(
        seq(1u, 5u), [&](unsigned N) { return Caller.hasNUsesOrMore(N); });
    // These walk whole functions, and matter only where a large body may move.
    if (MayVanish) {
      Values[callee_repeated_percent_] = Alike.repeatedShareOf(Callee);
      const Frame Inner(Callee, nullptr), Outer(Caller, &Call);
      Values[callee_crossing_values_] = Inner.Crossing;
      Values[callee_local_bytes_] = Inner.LocalBytes;
      Values[values_across_call_] = Outer.Crossing;
      Values[caller_local_bytes_] = Outer.LocalBytes;
      Values[caller_calls_] = std::min<int64_t>(Outer.Calls, 8);
      Values[caller_size_class_] = Log2_64(Outer.Instructions);
    }
    return Values;
  }

  void noteKept(const llvm::CallBase &Call) {
    ++KeptCalls[Call.getCalledFunction()->getName()];
  }

private:
  /// What competes for a function's registers and for short offsets.
  struct Frame {
    /// `Crossing` counts the values that live across `Call`, or else the most
    /// that are alive at once. It goes by the order of the blocks.
    Frame(const llvm::Function &F, const llvm::CallBase *Call) {
      using namespace llvm;
      SmallPtrSet<const Value *, 32> Alive;
      for (const BasicBlock &Block : reverse(F))
        for (const Instruction &I : reverse(Block)) {
          if (I.isDebugOrPseudoInst())
            continue;
          if (++Instructions > MostWalked)
            return;
          Alive.erase(&I);
          if (!Call || Call == &I)
            Crossing = std::max<int64_t>(Crossing, Alive.size());
          Calls += isa<CallBase>(I) && !isa<IntrinsicInst>(I);
          if (auto *Local = dyn_cast<AllocaInst>(&I))
            if (auto Size = Local->getAllocationSize(F.getDataLayout()))
              LocalBytes += Size->getKnownMinValue();
          if (!isa<PHINode>(I))
            for (const Value *Operand : I.operands())
              if (isa<Instruction, Argument>(Operand) &&
                  !isa<AllocaInst, GetElementPtrInst>(Operand))
                Alive.insert(Operand);
        }
    }

    int64_t Crossing = 0, LocalBytes = 0, Calls = 0, Instructions = 0;
  };

  /// These keep the cost of a call from growing with the program.
  static constexpr int64_t MostSites = 64, MostTriedSites = 8,
                           MostWalked = 2000;
  LookAhead Ahead;
  const Likeness Alike;
  const llvm::Triple Target;
  const Stage When;
  llvm::StringMap<int64_t> KeptCalls;
};

} // namespace compiler_opt
