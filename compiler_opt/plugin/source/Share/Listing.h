// A function's machine code as a list, with the registers that are live in it.
#pragma once

#include "Share/Isa.h"
#include "Support/Functions.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/Support/xxhash.h"

namespace compiler_opt::share {

struct Row {
  MachineInstr *I;
  Role Is = Role::Fixed;
  /// LLVM counts on its registers, as it has chosen them.
  bool IsPinned = false;
  /// What a call may overwrite is in `Clobbers`, and its results are in `Defs`.
  Registers Uses = 0, Defs = 0, Clobbers = 0, LiveBefore = 0, LiveAfter = 0;
};

inline bool isOfFrame(const MachineInstr &I) {
  return I.getFlag(MachineInstr::FrameSetup) ||
         I.getFlag(MachineInstr::FrameDestroy);
}

/// Debug information must not change the code, so it is not listed.
inline bool isListed(const MachineInstr &I) {
  return !I.isDebugInstr() && !I.isCFIInstruction();
}

/// For an operand that is no register and no global.
inline uint64_t checksumOf(const MachineOperand &Operand) {
  uint64_t Sum = Operand.getType() << 16 | Operand.getTargetFlags();
  if (Operand.isImm())
    return mixed(Sum, Operand.getImm());
  if (Operand.isSymbol())
    return mixed(Sum, xxh3_64bits(StringRef(Operand.getSymbolName())));
  return Sum;
}

class Listing {
public:
  struct Block {
    MachineBasicBlock *Own;
    unsigned Begin, End;
    Registers LiveIn = 0, LiveOut = 0;
  };

  Listing(MachineFunction &MF, const Isa &Processor)
      : MF(MF), Processor(Processor), BlockByNumber(MF.getNumBlockIDs()) {
    for (MachineBasicBlock &Own : MF) {
      const unsigned Begin = Rows.size();
      for (MachineInstr &I : Own)
        if (isListed(I))
          Rows.push_back(rowOf(I));
      BlockByNumber[Own.getNumber()] = Blocks.size();
      Blocks.push_back({&Own, Begin, unsigned(Rows.size())});
      if (Rows.size() > Begin) {
        unsigned Count = Processor.patternBefore(*Rows.back().I);
        for (size_t At = Rows.size(); At > Begin && Count; --Count)
          Rows[--At].Is = Role::Fixed, Rows[At].IsPinned = true;
      }
    }
    findLiveRegisters();
  }

  unsigned indexOf(const MachineBasicBlock &Own) const {
    return BlockByNumber[Own.getNumber()];
  }

  MachineFunction &MF;
  std::vector<Row> Rows;
  std::vector<Block> Blocks;

private:
  Row rowOf(MachineInstr &I) const {
    Row Made{&I, canMove(I) ? Processor.roleOf(I) : Role::Fixed};
    for (const MachineOperand &Operand : I.operands())
      if (Operand.isRegMask()) {
        for (unsigned Number = 0; Number < 32; ++Number)
          if (MCRegister Whole = Processor.whole(Number))
            if (Operand.clobbersPhysReg(Whole))
              Made.Clobbers |= bit(Number);
      } else if (Operand.isReg() && (Operand.isDef() || !Operand.isUndef())) {
        (Operand.isDef() ? Made.Defs : Made.Uses) |=
            Processor.registersOf(Operand.getReg());
      }
    Processor.addUnlisted(I, Made.Uses, Made.Defs);
    // If its condition fails, what it would write keeps its value.
    if (MF.getSubtarget().getInstrInfo()->isPredicated(I))
      Made.Uses |= I.isReturn() ? 0 : Made.Defs, Made.IsPinned = I.isCall();
    return Made;
  }

  bool canMove(const MachineInstr &I) const {
    if (I.isBundled() || I.getPostInstrSymbol() || I.getPCSections() ||
        I.getFlag(MachineInstr::NoMerge))
      return false;
    return all_of(I.operands(), [&](const MachineOperand &Operand) {
      if (Operand.isCPI())
        return Processor.literalOf(I) != nullptr;
      if (!Operand.isGlobal())
        return Operand.isReg() || Operand.isImm() || Operand.isRegMask() ||
               Operand.isSymbol() || Operand.isMCSymbol();
      // A linker rewrites runs of TLS code, may drop a comdat's statics, and
      // treats the call of a missing weak function unlike a jump to it.
      const GlobalValue &Global = *Operand.getGlobal();
      return !Global.isThreadLocal() && !Global.hasExternalWeakLinkage() &&
             !(Global.hasLocalLinkage() && Global.hasComdat());
    });
  }

  Registers liveAtDeadEnd(const Block &Last) const {
    if (Last.Begin < Last.End && Rows[Last.End - 1].I->isReturn())
      return 0;
    // An exception finds the caller's registers, and a debugger at a trap finds
    // the caller, even on a path that has not saved them.
    return MF.getFrameInfo().getSavePoints().empty() &&
                   MF.getFrameInfo().hasCalls()
               ? 0
               : Processor.CalleeSaved | Processor.Link;
  }

  void findLiveRegisters() {
    const TargetInstrInfo &Info = *MF.getSubtarget().getInstrInfo();
    for (bool HasChanged = true; std::exchange(HasChanged, false);)
      for (Block &Each : reverse(Blocks)) {
        Registers Live = Each.Own->succ_empty() ? liveAtDeadEnd(Each) : 0;
        for (const MachineBasicBlock *Next : Each.Own->successors())
          Live |= Blocks[indexOf(*Next)].LiveIn;
        Each.LiveOut = Live;
        for (unsigned At = Each.End; At-- > Each.Begin;) {
          Row &Here = Rows[At];
          Here.LiveAfter = Live;
          // What follows a conditional return sees none of its effects.
          if (!(Here.I->isReturn() && Info.isPredicated(*Here.I)))
            Live &= ~(Here.Defs | Here.Clobbers);
          Here.LiveBefore = Live |= Here.Uses;
        }
        HasChanged |= std::exchange(Each.LiveIn, Live) != Live;
      }
  }

  const Isa &Processor;
  std::vector<unsigned> BlockByNumber;
};

} // namespace compiler_opt::share
