// AArch64, where every instruction takes four bytes.
#pragma once

#include "Share/Isa.h"
#include "llvm/ADT/StringSwitch.h"

namespace compiler_opt::share {

class AArch64 : public Isa {
public:
  explicit AArch64(const MachineFunction &Sample) : Isa(Sample.getSubtarget()) {
    addWidth([](unsigned Number) {
      return Number == 29   ? "FP"
             : Number == 30 ? "LR"
             : Number == 31 ? "SP"
                            : "X" + std::to_string(Number);
    });
    addWidth([](unsigned Number) { return "W" + std::to_string(Number); });
    Link = bit(30), StackPointer = bit(31), Scratch = bits(16, 17);
    CalleeSaved = bits(19, 29), Temporaries = bits(0, 2) | bits(8, 11);
    Banks = {bits(0, 15) | bits(19, 28)};
    ReturnBytes = 4, UnwindBytes = 28;
    setRole(Role::Call, {"BL", "BLR"});
    setRole(Role::Exit, {"RET", "TCRETURNdi", "TCRETURNri"});
    setRole(Role::Plain, {"ADRP"});
  }

  Role roleOf(const MachineInstr &I) const override { return usualRoleOf(I); }

  /// LLVM will look for the parts of a switch's jump.
  unsigned patternBefore(const MachineInstr &I) const override {
    return I.isIndirectBranch() ? 2 : 0;
  }

  void addUnlisted(const MachineInstr &I, Registers &Uses,
                   Registers &) const override {
    if (I.isReturn())
      Uses |= CalleeSaved | Link;
  }

  /// A Cortex-A53 may get these wrong straight after a load or a store.
  bool mayFollow(const MachineInstr &I) const override {
    return !nameOf(I).contains("MADD") && !nameOf(I).contains("MSUB");
  }

  std::optional<int> stackMoveOf(const MachineInstr &I) const override {
    const bool Adds = nameOf(I) == "ADDXri";
    if (!(Adds || nameOf(I) == "SUBXri") || !isStackPointer(I.getOperand(0)) ||
        !isStackPointer(I.getOperand(1)) || I.getOperand(3).getImm())
      return {};
    return I.getOperand(2).getImm() * (Adds ? 1 : -1);
  }

  void setStackMove(MachineInstr &I, int Bytes) const override {
    I.getOperand(2).setImm(std::abs(Bytes));
  }

  std::optional<int> stackOffsetOf(const MachineInstr &I) const override {
    if (nameOf(I) == "ADDXri" && !isStackPointer(I.getOperand(0)) &&
        isStackPointer(I.getOperand(1)) && !I.getOperand(3).getImm())
      return I.getOperand(2).getImm();
    const unsigned Count = I.getNumExplicitOperands();
    if (!is_contained<StringRef>({"STPXi", "STPDi", "STRXui", "STRDui", "LDPXi",
                                  "LDPDi", "LDRXui", "LDRDui"},
                                 nameOf(I)) ||
        !isStackPointer(I.getOperand(Count - 2)))
      return {};
    return 8 * I.getOperand(Count - 1).getImm();
  }

  void setStackOffset(MachineInstr &I, int Bytes) const override {
    if (nameOf(I) == "ADDXri")
      I.getOperand(2).setImm(Bytes);
    else
      I.getOperand(I.getNumExplicitOperands() - 1).setImm(Bytes / 8);
  }

  void joinStackMove(ArrayRef<MachineInstr *> Run) const override {
    MachineInstr &Move = *Run[0], &Access = *Run[1];
    const int Bytes = *stackMoveOf(Move);
    if (!Access.mayLoadOrStore() || *stackOffsetOf(Access) ||
        std::abs(Bytes) > 240)
      return;
    const bool IsPair = nameOf(Access)[2] == 'P';
    const std::string Name =
        (nameOf(Access).take_front(4) + (Bytes < 0 ? "pre" : "post")).str();
    MachineInstrBuilder Joined =
        build(*Move.getParent(), Move, Name, Move.getDebugLoc())
            .addDef(whole(31));
    for (const MachineOperand &Operand : drop_end(Access.explicit_operands()))
      Joined.add(Operand);
    Joined.addImm(IsPair ? Bytes / 8 : Bytes).setMIFlags(Move.getFlags());
    Move.eraseFromParent(), Access.eraseFromParent();
  }

  /// Replaces an `adrp` and its one user, if one instruction can do for both.
  bool shortenAddress(MachineInstr &Page, MachineInstr &User) const {
    const StringRef Name = StringSwitch<StringRef>(nameOf(User))
                               .Case("ADDXri", "ADR")
                               .Case("LDRSui", "LDRSl")
                               .Case("LDRDui", "LDRDl")
                               .Case("LDRQui", "LDRQl")
                               .Default("");
    MachineOperand Address = Page.getOperand(1);
    // Only a pool's constants are sure to be aligned for such a load.
    if (Name.empty() || (Name != "ADR" && !Address.isCPI()))
      return false;
    Address.setTargetFlags(0);
    MachineInstrBuilder Short =
        build(*User.getParent(), User, Name, User.getDebugLoc());
    Short.add(User.getOperand(0))
        .add(Address)
        .copyImplicitOps(User)
        .cloneMemRefs(User);
    Page.eraseFromParent(), User.eraseFromParent();
    return true;
  }

  MachineInstr *addCall(MachineBasicBlock &Block, Place At,
                        const DebugLoc &Line, const Function &Callee,
                        Registers) const override {
    return build(Block, At, "BL", Line).addGlobalAddress(&Callee);
  }

  MachineInstr *addJump(MachineBasicBlock &Block, Place At,
                        const DebugLoc &Line,
                        const MachineOperand &Target) const override {
    MachineOperand Own = ownCopy(Target, *Block.getParent());
    if (Own.isReg())
      return build(Block, At, "BR", Line).add(Own);
    return build(Block, At, "TCRETURNdi", Line).add(Own).addImm(0);
  }

  void addReturn(MachineBasicBlock &Block, Registers) const override {
    build(Block, Block.end(), "RET").addReg(whole(30));
  }
};

} // namespace compiler_opt::share
