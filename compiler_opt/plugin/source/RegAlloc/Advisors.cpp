// Puts our advisors into the register allocator: a policy's networks, and the
// step `priority:SEED`. That step shuffles the order in which live ranges get
// their registers. Any order is correct, and it decides which values get the
// registers with short encodings.
//
//   mov %r12d, %edi; add $1, %r12d   =>   mov %ebx, %edi; add $1, %ebx
#include "RegAlloc/Advisors.h"
#include "Passes/Passes.h"
#include "Steps/Steps.h"

#if HAS_CODEGEN_HOOKS
#include "RegAlloc/Eviction.h"
#include "RegAlloc/Priority.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {

// Attributes.
constexpr const char *PrioritySeeds = "compiler-opt-priority";
constexpr const char *TakesAdvice = "compiler-opt-advised";

static void addPrioritySeed(Function &F, StringRef Seed, StepContext) {
  addToList(F, PrioritySeeds, std::to_string(seedIn(Seed)));
}

static StepVerb PriorityVerb("priority", addPrioritySeed);

#if HAS_CODEGEN_HOOKS

/// For the code generator that comes next on this thread.
struct PendingAdvice {
  std::shared_ptr<const RegisterAdvice> Networks;
  LLVMContext *Context = nullptr;
  std::string Stem;
  bool HasSeeds = false;
};
static thread_local PendingAdvice Pending;

void adviseRegisters(Module &M, std::shared_ptr<const RegisterAdvice> Networks,
                     const std::string &Stem) {
  if (Networks->empty())
    return;
  Pending = {std::move(Networks), &M.getContext(), Stem};
  for (Function &F : M)
    if (takesSteps(F))
      F.addFnAttr(TakesAdvice);
}

static CodeGeneratorHook PriorityHook([](Module &M) {
  Pending.HasSeeds = any_of(
      M, [](const Function &F) { return F.hasFnAttribute(PrioritySeeds); });
});

struct PriorityProvider : RegAllocPriorityAdvisorProvider {
  explicit PriorityProvider(const PendingAdvice &Given)
      : RegAllocPriorityAdvisorProvider(AdvisorMode::Default),
        Networks(Given.Networks) {
    if (Networks && Networks->AsksForPriority)
      Learned.emplace(*Given.Context, Networks->Priority, Given.Stem);
    else if (Networks && !Networks->Priority.empty())
      Learned.emplace(*Given.Context, Networks->Priority, "");
  }

  std::unique_ptr<RegAllocPriorityAdvisor>
  getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
             SlotIndexes &Indexes) override {
    bool IsAdvised = Learned && MF.getFunction().hasFnAttribute(TakesAdvice);
    return std::make_unique<PriorityAdvisor>(
        MF, RA, Indexes, listIn(MF.getFunction(), PrioritySeeds),
        IsAdvised ? &*Learned : nullptr);
  }

  std::shared_ptr<const RegisterAdvice> Networks;
  std::optional<LearnedPriority> Learned;
};

struct EvictionProvider : RegAllocEvictionAdvisorProvider {
  explicit EvictionProvider(const PendingAdvice &Given)
      : RegAllocEvictionAdvisorProvider(AdvisorMode::Default, *Given.Context),
        Networks(Given.Networks), Learned(*Given.Context, Networks->Eviction) {}

  std::unique_ptr<RegAllocEvictionAdvisor>
  getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
             MachineBlockFrequencyInfo *Frequencies,
             MachineLoopInfo *Loops) override {
    if (MF.getFunction().hasFnAttribute(TakesAdvice))
      return Learned.provider().getAdvisor(MF, RA, Frequencies, Loops);
    return std::make_unique<DefaultEvictionAdvisor>(MF, RA);
  }

  std::shared_ptr<const RegisterAdvice> Networks;
  LearnedEviction Learned;
};

template <typename Analysis, typename OurProvider> struct Provided : Analysis {
  explicit Provided(const PendingAdvice &Given)
      : Analysis(Analysis::AdvisorMode::Default) {
    this->Provider = std::make_unique<OurProvider>(Given);
  }
};

static void addAdvisors(TargetMachine &, PassManagerBase &Passes,
                        TargetPassConfig *) {
  PendingAdvice Given = std::exchange(Pending, {});
  if (Given.Networks || Given.HasSeeds)
    Passes.add(
        new Provided<RegAllocPriorityAdvisorAnalysisLegacy, PriorityProvider>(
            Given));
  if (Given.Networks && !Given.Networks->Eviction.empty())
    Passes.add(
        new Provided<RegAllocEvictionAdvisorAnalysisLegacy, EvictionProvider>(
            Given));
}

/// It is never freed, as LLVM may outlive us.
[[maybe_unused]] static auto *AdvisorsCallback =
    new RegisterTargetPassConfigCallback(addAdvisors);

#else

void adviseRegisters(Module &, std::shared_ptr<const RegisterAdvice>,
                     const std::string &) {}

#endif

} // namespace compiler_opt
