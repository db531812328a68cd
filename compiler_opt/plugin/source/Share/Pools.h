// On Thumb, each function ends in a pool of the constants that it loads. This
// gives a run of neighbours one pool, at the end of the last of them.
#pragma once

#include "Share/Program.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"

namespace compiler_opt::share {

/// The most that it can take, once LLVM has placed its pools.
inline int mostBytesOf(const MachineInstr &I) {
  // A switch on Thumb-1 is longer than LLVM says, and aligns its table.
  return I.getMF()->getSubtarget().getInstrInfo()->getInstSizeInBytes(I) +
         (I.isIndirectBranch() && I.getMF()->getJumpTableInfo() ? 16 : 0);
}

inline int mostPadding(Align Alignment) {
  return std::max<int>(Alignment.value() - 2, 0);
}

inline int mostPaddingBefore(const MachineFunction &MF) {
  return mostPadding(
      std::max(MF.getAlignment(), MF.getFunction().getAlign().valueOrOne()));
}

/// Other than a last pool. A change of its padding could put a branch out of
/// reach.
inline bool hasAlignedParts(const MachineFunction &MF) {
  return MF.getJumpTableInfo() ||
         any_of(drop_end(MF), [](const MachineBasicBlock &Block) {
           return Block.getAlignment() > 2;
         });
}

class Pools {
public:
  explicit Pools(const Program &Whole)
      : Processor(static_cast<const Thumb &>(*Whole.Processor)) {
    int Address = 0;
    unsigned Group = 0;
    for (Function *F : Whole.common()) {
      Owner Own{&Whole.codeOf(*F), Group, F->hasFnAttribute(Attached)};
      Group += !Own.IsAttached;
      if (measure(Own, Address))
        Owners.push_back(std::move(Own));
    }
  }

  /// Finds the cheapest way to cut the functions into runs.
  void share() {
    std::vector<int> Costs(Owners.size() + 1);
    std::vector<size_t> Firsts(Owners.size());
    for (size_t Last = 0; Last < Owners.size(); ++Last) {
      const Owner &Host = Owners[Last];
      SmallPtrSet<const Constant *, 32> Pool;
      int Limit = INT_MAX;
      Costs[Last + 1] = INT_MAX;
      for (size_t First = Last + 1; First-- > 0;) {
        const Owner &Guest = Owners[First];
        for (const Load &Each : Guest.Loads)
          Pool.insert(Each.Value);
        if (First < Last) {
          Limit = std::min(Limit, Guest.Limit);
          // A piece must stay within a short jump of the function that it leads
          // to.
          if (Host.End + 4 * int(Pool.size()) > Limit ||
              (Host.IsAttached && Guest.Group != Host.Group))
            break;
        }
        // With the padding, and the jump that a piece then needs over its pool.
        const int Cost =
            Costs[First] + 4 * Pool.size() + 2 + 2 * Host.IsAttached;
        if (Cost < Costs[Last + 1])
          Costs[Last + 1] = Cost, Firsts[Last] = First;
      }
    }
    for (size_t End = Owners.size(); End; End = Firsts[End - 1])
      join(MutableArrayRef(Owners).slice(Firsts[End - 1],
                                         End - Firsts[End - 1]));
  }

private:
  struct Load {
    MachineInstr *I;
    const Constant *Value;
  };

  /// A function whose last pool could move.
  struct Owner {
    MachineFunction *MF;
    /// A number that it shares with the functions that it must stay with.
    unsigned Group;
    bool IsAttached;
    std::vector<Load> Loads;
    /// Where its pool starts, and how far its loads reach, if such pools took
    /// no room.
    int End = 0, Limit = INT_MAX;
  };

  /// By label. Empty unless the function ends in a pool of plain words.
  DenseMap<unsigned, const Constant *>
  lastPoolOf(const MachineFunction &MF) const {
    DenseMap<unsigned, const Constant *> Words;
    for (const MachineInstr &I : MF.back()) {
      if (Processor.nameOf(I) != "CONSTPOOL_ENTRY" ||
          I.getOperand(2).getImm() != 4)
        return DenseMap<unsigned, const Constant *>();
      const auto &Entry =
          MF.getConstantPool()->getConstants()[I.getOperand(1).getIndex()];
      if (Entry.isMachineConstantPoolEntry())
        return DenseMap<unsigned, const Constant *>();
      Words[I.getOperand(0).getImm()] = Entry.Val.ConstVal;
    }
    return Words;
  }

  bool measure(Owner &Own, int &Address) const {
    const auto Words = lastPoolOf(*Own.MF);
    bool CanMove = !Words.empty();
    Address += mostPaddingBefore(*Own.MF);
    for (MachineBasicBlock &Block : *Own.MF) {
      Own.End = Address + 2;
      Address += mostPadding(Block.getAlignment());
      for (MachineInstr &I : Block) {
        for (const MachineOperand &Operand : I.explicit_operands())
          if (Operand.isCPI() && Processor.nameOf(I) != "CONSTPOOL_ENTRY")
            if (const Constant *Value = Words.lookup(Operand.getIndex())) {
              // The unwind table needs the size that a prologue loads.
              CanMove &= Processor.isLiteralLoad(I) &&
                         !I.getFlag(MachineInstr::FrameSetup);
              Own.Loads.push_back({&I, Value});
              Own.Limit = std::min(
                  Own.Limit, Address + (mostBytesOf(I) == 2 ? 1020 : 4092));
            }
        Address += mostBytesOf(I);
      }
    }
    if (CanMove)
      Address = Own.End - 2;
    return CanMove;
  }

  void join(MutableArrayRef<Owner> Run) const {
    MachineFunction &Host = *Run.back().MF;
    MachineBasicBlock &Pool = Host.back();
    DenseMap<const Constant *, unsigned> Labels;
    for (auto [Label, Value] : lastPoolOf(Host)) {
      unsigned &Known = Labels[Value];
      Known = std::max(Known, Label);
    }
    unsigned NextLabel = 1 << 24; // Beyond LLVM's own.
    for (Owner &Guest : Run.drop_back()) {
      for (auto [I, Value] : Guest.Loads) {
        auto [Entry, IsNew] = Labels.try_emplace(Value, NextLabel);
        if (IsNew)
          BuildMI(&Pool, {}, Pool.front().getDesc())
              .addImm(NextLabel++)
              .addConstantPoolIndex(
                  Host.getConstantPool()->getConstantPoolIndex(Value, Align(4)))
              .addImm(4);
        I->getOperand(1).ChangeToES(Guest.MF->createExternalSymbolName(
            ".LCPI" + std::to_string(Host.getFunctionNumber()) + "_" +
            std::to_string(Entry->second)));
      }
    }
    // LLVM leaves each load a margin for the padding before its pool.
    for (Owner &Each : Run)
      if (!hasAlignedParts(*Each.MF))
        Each.MF->setAlignment(Align(2));
    for (Owner &Guest : Run.drop_back())
      Guest.MF->back().eraseFromParent();
  }

  const Thumb &Processor;
  std::vector<Owner> Owners;
};

} // namespace compiler_opt::share
