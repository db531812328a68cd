// Puts our advisors into the register allocator. They need LLVM 22.
#pragma once

#include "codegen.h"
#include "network.h"

#if LLVM_VERSION_MAJOR >= 22
#include "priority.h"

#include "eviction.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

namespace {

constexpr const char *TakesAdvice = "compiler-opt-advised";

struct RegisterAdvice {
  explicit RegisterAdvice(Reader &In)
      : Eviction(In), Priority(In), AsksForPriority(In.number<uint64_t>()) {}

  bool empty() const {
    return Eviction.empty() && Priority.empty() && !AsksForPriority;
  }

  Network Eviction, Priority;
  /// In training, a channel stands in for the network.
  bool AsksForPriority;
};

/// For the code generator, which comes next on this thread and is set up with
/// no module in sight.
struct PendingAdvice {
  std::shared_ptr<const RegisterAdvice> Networks;
  llvm::LLVMContext *Context;
  std::string Stem;
};
thread_local PendingAdvice Pending;

void adviseRegisters(llvm::Module &M,
                     std::shared_ptr<const RegisterAdvice> Networks,
                     const std::string &Stem) {
  // The networks count on the layout of two classes, which we know for one
  // release.
  if (Networks->empty() || LLVM_VERSION_MAJOR != 22)
    return;
  Pending = {std::move(Networks), &M.getContext(), Stem};
  for (llvm::Function &F : M)
    if (takesSteps(F))
      F.addFnAttr(TakesAdvice);
}

#if LLVM_VERSION_MAJOR >= 22

struct PriorityProvider : llvm::RegAllocPriorityAdvisorProvider {
  explicit PriorityProvider(const PendingAdvice &Given)
      : RegAllocPriorityAdvisorProvider(AdvisorMode::Default),
        Networks(Given.Networks) {
    if (Networks && Networks->AsksForPriority)
      Learned.emplace(*Given.Context, Networks->Priority, Given.Stem);
    else if (Networks && !Networks->Priority.empty())
      Learned.emplace(*Given.Context, Networks->Priority, "");
  }

  std::unique_ptr<llvm::RegAllocPriorityAdvisor>
  getAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
             llvm::SlotIndexes &Indexes) override {
    bool IsAdvised = Learned && MF.getFunction().hasFnAttribute(TakesAdvice);
    return std::make_unique<PriorityAdvisor>(MF, RA, Indexes,
                                             IsAdvised ? &*Learned : nullptr);
  }

  std::shared_ptr<const RegisterAdvice> Networks;
  std::optional<LearnedPriority> Learned;
};

struct EvictionProvider : llvm::RegAllocEvictionAdvisorProvider {
  explicit EvictionProvider(const PendingAdvice &Given)
      : RegAllocEvictionAdvisorProvider(AdvisorMode::Default, *Given.Context),
        Networks(Given.Networks), Learned(*Given.Context, Networks->Eviction) {}

  std::unique_ptr<llvm::RegAllocEvictionAdvisor>
  getAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
             llvm::MachineBlockFrequencyInfo *Frequencies,
             llvm::MachineLoopInfo *Loops) override {
    if (MF.getFunction().hasFnAttribute(TakesAdvice))
      return Learned.provider().getAdvisor(MF, RA, Frequencies, Loops);
    return std::make_unique<llvm::DefaultEvictionAdvisor>(MF, RA);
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

/// Call it before any code is generated. It is never freed, as LLVM may outlive
/// us.
void hookRegisterAllocator() {
  using namespace llvm;
  [[maybe_unused]] static auto *Once = new RegisterTargetPassConfigCallback(
      [](TargetMachine &, PassManagerBase &Passes, TargetPassConfig *) {
        PendingAdvice Given = std::exchange(Pending, {});
        Passes.add(new Provided<RegAllocPriorityAdvisorAnalysisLegacy,
                                PriorityProvider>(Given));
        if (Given.Networks && !Given.Networks->Eviction.empty())
          Passes.add(new Provided<RegAllocEvictionAdvisorAnalysisLegacy,
                                  EvictionProvider>(Given));
      });
}

#else

void hookRegisterAllocator() {}

#endif

} // namespace
