// Gives all the functions that save the same registers the same prologue and
// epilogue, by making room for their locals in a step of its own. No slot
// moves, so no frame grows.
//
//   sub sp, sp, #80                  stp x29, x30, [sp, #-32]!
//   stp x29, x30, [sp, #48]          stp x20, x19, [sp, #16]
//   stp x20, x19, [sp, #64]     =>   mov x29, sp
//   add x29, sp, #48                 sub sp, sp, #48
#pragma once

#include "Share/Listing.h"

namespace compiler_opt::share {

class Frame {
public:
  Frame(MachineFunction &MF, const Isa &Processor)
      : MF(MF), Processor(Processor) {}

  void split() {
    const MachineFrameInfo &Info = MF.getFrameInfo();
    // A profiler's unwind table would have to follow each step.
    if (MF.getFunction().getUWTableKind() == UWTableKind::Async ||
        Info.getCalleeSavedInfo().size() < 3 || Info.hasVarSizedObjects())
      return;
    for (MachineBasicBlock &Block : MF)
      for (auto Flag : {MachineInstr::FrameSetup, MachineInstr::FrameDestroy}) {
        std::vector<MachineInstr *> Run;
        for (MachineInstr &I : Block)
          if (isListed(I) && I.getFlag(Flag) && !I.isReturn())
            Run.push_back(&I);
        if (Flag == MachineInstr::FrameDestroy)
          std::reverse(Run.begin(), Run.end());
        if (Run.size() > 1)
          split(Run, Flag);
      }
  }

private:
  /// `Run` starts with the move of the stack pointer, so an epilogue's is in
  /// reverse.
  void split(ArrayRef<MachineInstr *> Run, MachineInstr::MIFlag Flag) {
    const bool IsPrologue = Flag == MachineInstr::FrameSetup;
    MachineInstr &Move = *Run.front();
    const std::optional<int> Moved = Processor.stackMoveOf(Move);
    if (!Moved || (*Moved < 0) != IsPrologue)
      return;
    int Locals = std::abs(*Moved);
    for (auto [Before, I] : zip(Run, Run.drop_front())) {
      const std::optional<int> Offset = Processor.stackOffsetOf(*I);
      if (!Offset || !(IsPrologue ? areNeighbours(*Before, *I)
                                  : areNeighbours(*I, *Before)))
        return;
      Locals = std::min(Locals, *Offset / 16 * 16);
    }
    if (Locals <= 0 || Locals == std::abs(*Moved))
      return;
    MachineBasicBlock &Block = *Move.getParent();
    for (MachineInstr *I : Run.drop_front())
      Processor.setStackOffset(*I, *Processor.stackOffsetOf(*I) - Locals);
    const int Step = IsPrologue ? -Locals : Locals;
    MachineInstr &Added = *MF.CloneMachineInstr(&Move);
    Block.insert(IsPrologue ? std::next(Place(Run.back())) : Place(Run.back()),
                 &Added);
    Processor.setStackMove(Added, Step);
    Processor.setStackMove(Move, *Moved - Step);
    // These describe the whole frame.
    if (IsPrologue)
      for (Place At = Move, After = std::next(Place(Added));
           At != Place(Added);)
        if (MachineInstr &I = *At++; I.isCFIInstruction())
          Block.splice(After, &Block, I);
    Processor.joinStackMove(Run);
  }

  static bool areNeighbours(MachineInstr &First, MachineInstr &Second) {
    return std::none_of(std::next(Place(First)), Place(Second), isListed);
  }

  MachineFunction &MF;
  const Isa &Processor;
};

} // namespace compiler_opt::share
