// The steps that act inside the code generator. They need LLVM 22.
#pragma once

#include "functions.h"
#include "llvm/Config/llvm-config.h"

#if LLVM_VERSION_MAJOR >= 22
#include "llvm/CodeGen/LiveInterval.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

#include <functional>

namespace {

// Attributes, whose values are lists that end each item with a comma.
constexpr const char *PrioritySeeds = "compiler-opt-priority";
constexpr const char *SkippedPasses = "compiler-opt-skip";

llvm::SmallVector<llvm::StringRef> listIn(const llvm::Function &F,
                                          llvm::StringRef Attribute) {
  llvm::SmallVector<llvm::StringRef> Items;
  F.getFnAttribute(Attribute).getValueAsString().split(Items, ',', -1, false);
  return Items;
}

using Observer = std::function<void(llvm::StringRef Function)>;

#if LLVM_VERSION_MAJOR >= 22

/// Changes the order in which live ranges get registers. Any order is correct,
/// and it decides which values get the registers with short encodings.
class SeededPriority : public llvm::DefaultPriorityAdvisor {
public:
  SeededPriority(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
                 llvm::SlotIndexes &Indexes)
      : DefaultPriorityAdvisor(MF, RA, &Indexes) {
    for (llvm::StringRef Text : listIn(MF.getFunction(), PrioritySeeds))
      Text.getAsInteger(10, Seeds.emplace_back());
  }

private:
  unsigned getPriority(const llvm::LiveInterval &Range) const override {
    const unsigned Usual = DefaultPriorityAdvisor::getPriority(Range);
    // The bits above these tell of the range's stage, hint and class.
    constexpr unsigned RankMask = (1 << 24) - 1, Hinted = 1 << 30;
    uint64_t Rank = Usual & RankMask;
    unsigned Flags = Usual & ~RankMask;
    for (uint64_t Seed : Seeds) {
      uint64_t Bits = mixed(Seed, Range.reg().virtRegIndex());
      uint64_t Scaled = (Rank << Bits % 7 >> 3) + (Bits >> 8) % 16;
      auto Uses = MRI->reg_nodbg_operands(Range.reg());
      uint64_t Count = std::distance(Uses.begin(), Uses.end());
      switch (Seed % 8) {
      case 0: // The most used first.
        Rank = Count * (64 + Bits % 48);
        break;
      case 1:
        Rank = Scaled;
        break;
      case 2:
        Rank = Bits % 4096;
        break;
      case 3:
        Flags ^= (Bits >> 16) % 4 ? 0 : Hinted;
        break;
      case 4:
        Rank = Rank * Count / 4;
        break;
      default: // A few ranges move, so that several such steps can climb.
        if ((Bits >> 16) % (1 << (Seed % 8 - 3)) == 0)
          Rank = Bits >> 24 & 1 ? RankMask - Bits % 64 : Bits % 16;
      }
    }
    return Flags | std::min<uint64_t>(Rank, RankMask);
  }

  llvm::SmallVector<uint64_t> Seeds;
};

struct PriorityProvider : llvm::RegAllocPriorityAdvisorProvider {
  PriorityProvider() : RegAllocPriorityAdvisorProvider(AdvisorMode::Default) {}

  std::unique_ptr<llvm::RegAllocPriorityAdvisor>
  getAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
             llvm::SlotIndexes &Indexes) override {
    return std::make_unique<SeededPriority>(MF, RA, Indexes);
  }
};

struct PriorityAnalysis : llvm::RegAllocPriorityAdvisorAnalysisLegacy {
  PriorityAnalysis()
      : RegAllocPriorityAdvisorAnalysisLegacy(AdvisorMode::Default) {
    Provider = std::make_unique<PriorityProvider>();
  }
};

/// Leaves out optional passes, function by function, as `optnone` does for all.
class PassGate : public llvm::OptPassGate {
public:
  PassGate(const llvm::Module &M, Observer OnFunction)
      : OnFunction(std::move(OnFunction)) {
    for (const llvm::Function &F : M)
      if (F.hasFnAttribute(SkippedPasses))
        Skipped[F.getName()] = listIn(F, SkippedPasses);
  }

private:
  bool isEnabled() const override { return true; }

  bool shouldRunPass(llvm::StringRef Pass,
                     llvm::StringRef Subject) const override {
    // A loop's pass runs between two of its function's.
    if (Subject.consume_front("function (") && Subject.drop_back() != Current) {
      Current = Subject.drop_back().str();
      if (OnFunction)
        OnFunction(Current);
    }
    auto Found = Skipped.find(Current);
    return Found == Skipped.end() || !llvm::is_contained(Found->second, Pass);
  }

  Observer OnFunction;
  llvm::StringMap<llvm::SmallVector<llvm::StringRef>> Skipped;
  mutable std::string Current;
};

/// Call it before any code is generated. It is never freed, as LLVM may outlive
/// us.
void hookRegisterAllocator() {
  [[maybe_unused]] static auto *Once =
      new llvm::RegisterTargetPassConfigCallback(
          [](llvm::TargetMachine &, llvm::PassManagerBase &Passes,
             llvm::TargetPassConfig *) { Passes.add(new PriorityAnalysis); });
}

/// The gate must last as long as the context, which tells nobody of its end.
void hookPasses(llvm::Module &M, Observer OnFunction) {
  M.getContext().setOptPassGate(*new PassGate(M, std::move(OnFunction)));
}

#else

void hookRegisterAllocator() {}
void hookPasses(llvm::Module &, Observer) {}

#endif

} // namespace
