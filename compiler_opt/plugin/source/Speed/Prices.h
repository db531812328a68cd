// For each block of machine code, the bytes that an outliner must save there to
// pay for the instructions that it adds to a run.
#pragma once

#include "Support/Functions.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineBranchProbabilityInfo.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/Support/xxhash.h"

#include <cmath>

namespace compiler_opt {

class Prices {
public:
  /// Make it before an outliner changes anything.
  Prices(llvm::Module &M, llvm::MachineModuleInfo &Code) {
    for (llvm::Function &F : M)
      if (llvm::MachineFunction *MF = Code.getMachineFunction(F)) {
        if (F.hasFnAttribute(IsHot))
          readMeasured(*MF);
        else if (const double Calls = estimatedCalls(F))
          estimate(*MF, Calls);
        if (F.hasFnAttribute(LabelsBlocks))
          label(*MF);
      }
  }

  /// A piece that is only jumped to or from adds one instruction. With more, it
  /// adds a call.
  int of(const llvm::MachineBasicBlock &Block, int AddedInstructions) const {
    const Price Own = Known.lookup(&Block);
    return Own.IsInLoop && AddedInstructions > 1
               ? Never
               : Own.ForEach * AddedInstructions;
  }

  void noteSplit(const llvm::MachineBasicBlock &Old,
                 const llvm::MachineBasicBlock &New) {
    Known.insert_or_assign(&New, Known.lookup(&Old));
  }

private:
  /// More than any repeat saves.
  static constexpr float Never = 1 << 14;

  struct Price {
    float ForEach = 0;
    bool IsInLoop = false;
  };

  /// It leaves out registers and numbers, so that most edits elsewhere in the
  /// function do not change it. Empty for a block that is too short to matter.
  static std::string checksumOf(const llvm::MachineBasicBlock &Block) {
    uint64_t Sum = 0, Count = 0;
    for (const llvm::MachineInstr &I : Block) {
      if (I.isMetaInstruction())
        continue;
      Sum = mixed(Sum, I.getOpcode()), ++Count;
      for (const llvm::MachineOperand &Operand : I.explicit_operands())
        if (Operand.isGlobal())
          if (auto *Named = llvm::dyn_cast<llvm::Function>(Operand.getGlobal()))
            Sum = mixed(Sum, llvm::xxh3_64bits(unnumberedName(*Named)));
    }
    return Count < 2 ? "" : llvm::utohexstr(Sum & 0xFFFFFF, true, 6);
  }

  /// A block that has changed since it was measured is taken to be hot.
  void readMeasured(const llvm::MachineFunction &MF) {
    llvm::StringSet<> Cold;
    for (llvm::StringRef Each : llvm::split(
             MF.getFunction().getFnAttribute(IsHot).getValueAsString(), ' '))
      Cold.insert(Each);
    Cold.erase("");
    for (const llvm::MachineBasicBlock &Block : MF)
      if (!Cold.contains(checksumOf(Block)))
        Known[&Block] = {Never};
  }

  void estimate(llvm::MachineFunction &MF, double Calls) {
    using namespace llvm;
    // LLVM gives less than this to paths that throw, or never return.
    constexpr double Rarely = 1.0 / 512;
    // Any case of an interpreter's switch may be the one that runs most.
    constexpr double LeastInLoop = 4;
    // The price grows only as a root, since a large guess is the least sure.
    constexpr double BytesForOneRun = 0.25;
    MachineDominatorTree Dominators(MF);
    MachineLoopInfo Loops(Dominators);
    MachineBranchProbabilityInfo Branches;
    const MachineBlockFrequencyInfo Counts(MF, Branches, Loops);
    for (auto Group = scc_begin(&MF); !Group.isAtEnd(); ++Group)
      for (const MachineBasicBlock *Block : *Group) {
        double PerCall = Counts.getBlockFreqRelativeToEntryBlock(Block);
        if (PerCall < Rarely)
          continue;
        if (Group.hasCycle())
          PerCall = std::max(PerCall, LeastInLoop);
        const float Bytes = BytesForOneRun * std::sqrt(Calls * PerCall);
        Known[Block] = {std::min(Bytes, Never), Group.hasCycle()};
      }
  }

  /// search/speed/profile.py reads these.
  void label(llvm::MachineFunction &MF) {
    using namespace llvm;
    const TargetInstrInfo &Info = *MF.getSubtarget().getInstrInfo();
    for (MachineBasicBlock &Block : MF)
      if (const std::string Sum = checksumOf(Block); !Sum.empty())
        BuildMI(Block, Block.begin(), DebugLoc(),
                Info.get(TargetOpcode::GC_LABEL))
            .addSym(MF.getContext().getOrCreateSymbol(
                "compiler_opt.block." + Sum + "." + Twine(Labels++)));
  }

  llvm::DenseMap<const llvm::MachineBasicBlock *, Price> Known;
  unsigned Labels = 0;
};

} // namespace compiler_opt
