// The order in which live ranges get registers, by seeds or by a network.
#pragma once

#include "RegAlloc/Answerer.h"
#include "Steps/Steps.h"
#include "llvm/Analysis/InteractiveModelRunner.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

// The bits above the rank tell of a range's stage, hint and class.
constexpr unsigned RankMask = (1 << 24) - 1, Hinted = 1 << 30;

inline unsigned seededPriority(unsigned Usual, llvm::ArrayRef<uint64_t> Seeds,
                               const llvm::LiveInterval &Range,
                               const llvm::MachineRegisterInfo &MRI) {
  uint64_t Rank = Usual & RankMask;
  unsigned Flags = Usual & ~RankMask;
  for (uint64_t Seed : Seeds) {
    uint64_t Bits = mixed(Seed, Range.reg().virtRegIndex());
    uint64_t Scaled = (Rank << Bits % 7 >> 3) + (Bits >> 8) % 16;
    auto Uses = MRI.reg_nodbg_operands(Range.reg());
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

/// Scales LLVM's priority by a network's output, or by a trainer's answer.
class LearnedPriority {
public:
  LearnedPriority(llvm::LLVMContext &Context, const Network &Net,
                  const std::string &Channel)
      : Net(Net), Columns(Net.columnsIn(Names)),
        SeesUsual(Net.empty() || llvm::is_contained(Columns, UsualRank)),
        Stock(llvm::createReleaseModePriorityAdvisorProvider()) {
    using llvm::TensorSpec;
    std::vector<TensorSpec> Specs;
    for (const char *Name : Names)
      Specs.push_back(TensorSpec::createSpec<int64_t>(Name, {1}));
    if (!Channel.empty())
      Trainer = std::make_unique<llvm::InteractiveModelRunner>(
          Context, Specs, TensorSpec::createSpec<float>("scale", {1}),
          Channel + ".out", Channel + ".in");
    Specs.erase(Specs.begin() + UsualRank, Specs.end());
    unsafe::runnerOf(*Stock) =
        std::make_unique<Answerer>(Context, Specs, [] { return 0; });
  }

  /// Only LLVM's own advisor can see a range's stage.
  std::unique_ptr<llvm::RegAllocPriorityAdvisor>
  begin(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
        llvm::SlotIndexes &Indexes) {
    if (Trainer)
      Trainer->switchContext(MF.getName());
    IsX86 = MF.getTarget().getTargetTriple().isX86();
    return Stock->getAdvisor(MF, RA, Indexes);
  }

  unsigned of(const llvm::LiveInterval &Range, unsigned Usual,
              const llvm::RegAllocPriorityAdvisor &Observer,
              const llvm::MachineRegisterInfo &MRI,
              llvm::LiveIntervals &Intervals) {
    Observer.getPriority(Range);
    int64_t Uses = 0, Defs = 0, Copies = 0, Accesses = 0;
    for (const auto &Operand : MRI.reg_nodbg_operands(Range.reg())) {
      ++(Operand.isDef() ? Defs : Uses);
      Copies += Operand.getParent()->isCopy();
      Accesses += Operand.getParent()->mayLoadOrStore();
    }
    llvm::BitVector Usable;
    const int64_t Values[] = {
        Range.getSize(),
        *unsafe::runnerOf(*Stock)->getTensor<int64_t>(1),
        wholeOf(Range.weight()),
        Usual & RankMask,
        Usual >> 24 & 63,
        bool(Usual & Hinted),
        Uses,
        Defs,
        Copies,
        Accesses,
        int64_t(Range.size()),
        unsigned(MRI.getTargetRegisterInfo()->getRegSizeInBits(
            *MRI.getRegClass(Range.reg()))),
        Intervals.checkRegMaskInterference(Range, Usable),
        IsX86};
    double Scale = std::exp(std::clamp(answer(Values), -6.0, 6.0));
    if (!SeesUsual)
      return std::min<float>(Range.getSize() * Scale, 0x1p31);
    return (Usual & ~RankMask) |
           std::min<uint64_t>(std::round((Usual & RankMask) * Scale), RankMask);
  }

private:
  /// LLVM's own three come first. None may ever change its meaning.
  static constexpr const char *Names[] = {
      "li_size",      "stage",           "weight",   "usual_rank",
      "usual_class",  "is_hinted",       "uses",     "definitions",
      "copies",       "memory_accesses", "segments", "register_bits",
      "crosses_call", "is_x86"};
  static constexpr size_t UsualRank = 3;

  double answer(llvm::ArrayRef<int64_t> Values) {
    if (!Trainer)
      return Net.outputs(Values, Columns)[0];
    for (auto [Index, Value] : llvm::enumerate(Values))
      *Trainer->getTensor<int64_t>(Index) = Value;
    return Trainer->evaluate<float>();
  }

  const Network &Net;
  const std::vector<size_t> Columns;
  /// A network that was trained through LLVM's channel scales the range's size.
  const bool SeesUsual;
  std::unique_ptr<llvm::RegAllocPriorityAdvisorProvider> Stock;
  std::unique_ptr<llvm::MLModelRunner> Trainer;
  bool IsX86 = false;
};

class PriorityAdvisor : public llvm::RegAllocPriorityAdvisor {
public:
  PriorityAdvisor(const llvm::MachineFunction &MF, const llvm::RAGreedy &RA,
                  llvm::SlotIndexes &Indexes,
                  llvm::ArrayRef<llvm::StringRef> SeedTexts,
                  LearnedPriority *Learned)
      : RegAllocPriorityAdvisor(MF, RA, &Indexes), Default(MF, RA, &Indexes),
        Learned(Learned),
        Observer(Learned ? Learned->begin(MF, RA, Indexes) : nullptr) {
    for (llvm::StringRef Text : SeedTexts)
      Seeds.push_back(seedIn(Text));
  }

private:
  unsigned getPriority(const llvm::LiveInterval &Range) const override {
    const RegAllocPriorityAdvisor &Stock = Default;
    unsigned Usual = Stock.getPriority(Range);
    if (Learned)
      Usual = Learned->of(Range, Usual, *Observer, *MRI, *LIS);
    return seededPriority(Usual, Seeds, Range, *MRI);
  }

  llvm::DefaultPriorityAdvisor Default;
  LearnedPriority *Learned;
  std::unique_ptr<llvm::RegAllocPriorityAdvisor> Observer;
  llvm::SmallVector<uint64_t> Seeds;
};

} // namespace compiler_opt
