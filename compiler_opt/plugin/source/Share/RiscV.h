// RISC-V. The linker shortens calls, so a call costs what it will be then.
#pragma once

#include "Share/Isa.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt::share {

class RiscV : public Isa {
public:
  explicit RiscV(const MachineFunction &Sample)
      : Isa(Sample.getSubtarget()),
        Is64(Sample.getTarget().getTargetTriple().isArch64Bit()) {
    const TargetSubtargetInfo &Subtarget = Sample.getSubtarget();
    const bool Relaxes = Subtarget.checkFeatures("+relax");
    addWidth([](unsigned Number) { return "X" + std::to_string(Number); });
    Link = bit(1), OtherLink = bit(5), StackPointer = bit(2), Scratch = bit(6);
    CalleeSaved = bits(8, 9) | bits(18, 27), Temporaries = bits(10, 15);
    Banks = {bits(5, 31)}, JumpTakesScratch = true;
    IsSizeByRegisters = Subtarget.checkFeatures("+zca");
    CallBytes = Relaxes ? 4 : 8, ReturnBytes = IsSizeByRegisters ? 2 : 4;
    FrameBytes = 5 * ReturnBytes, FrameDepth = 16, UnwindBytes = 20;
    HasNearJump = Relaxes && IsSizeByRegisters;
    HasNearCall = HasNearJump && !Is64;
    setRole(Role::Call, {"PseudoCALL", "PseudoCALLIndirect"});
    setRole(Role::Exit, {"PseudoRET", "PseudoTAIL", "PseudoTAILIndirect"});
    // LLVM will join these to the return that follows.
    setRole(Role::Fixed, {"CM_POP", "CM_PUSH"});
    for (auto [Flag, Name] :
         Info.getSerializableDirectMachineOperandTargetFlags())
      if (Name == StringRef("riscv-call"))
        CallFlag = Flag;
  }

  Role roleOf(const MachineInstr &I) const override { return usualRoleOf(I); }

  /// The second half of an address names the label of the first.
  unsigned followersOf(const MachineInstr &I) const override {
    return I.getPreInstrSymbol() != nullptr;
  }

  void addUnlisted(const MachineInstr &I, Registers &Uses,
                   Registers &Defs) const override {
    // These two are the routines of -msave-restore.
    if (I.isCall() && I.getFlag(MachineInstr::FrameSetup))
      Uses |= CalleeSaved | Link, Defs |= Scratch;
    else if (I.isReturn() && !(I.isCall() && targetOf(I).isSymbol() &&
                               StringRef(targetOf(I).getSymbolName())
                                   .starts_with("__riscv_restore_")))
      Uses |= CalleeSaved | Link;
  }

  unsigned bytesOf(const MachineInstr &I) const override {
    if (I.isCall())
      return I.getNumExplicitOperands() == 1 && targetOf(I).isReg()
                 ? ReturnBytes
                 : CallBytes;
    if (I.isReturn() || I.isUnconditionalBranch())
      return ReturnBytes;
    return Isa::bytesOf(I);
  }

  std::optional<int> stackMoveOf(const MachineInstr &I) const override {
    if (nameOf(I) != "ADDI" || !isStackPointer(I.getOperand(0)) ||
        !isStackPointer(I.getOperand(1)))
      return {};
    return I.getOperand(2).getImm();
  }

  void setStackMove(MachineInstr &I, int Bytes) const override {
    I.getOperand(2).setImm(Bytes);
  }

  std::optional<int> stackOffsetOf(const MachineInstr &I) const override {
    if (!is_contained<StringRef>(
            {"SW", "SD", "FSW", "FSD", "LW", "LD", "FLW", "FLD", "ADDI"},
            nameOf(I)) ||
        isStackPointer(I.getOperand(0)) || !isStackPointer(I.getOperand(1)) ||
        I.getOperand(2).getImm() >= 2032)
      return {};
    return I.getOperand(2).getImm();
  }

  void setStackOffset(MachineInstr &I, int Bytes) const override {
    I.getOperand(2).setImm(Bytes);
  }

  MachineInstr *addCall(MachineBasicBlock &Block, Place At,
                        const DebugLoc &Line, const Function &Callee,
                        Registers Through) const override {
    MachineInstrBuilder Call = Through == Link
                                   ? build(Block, At, "PseudoCALL", Line)
                                   : build(Block, At, "PseudoCALLReg", Line)
                                         .addDef(whole(countr_zero(Through)));
    return Call.addGlobalAddress(&Callee, 0, CallFlag);
  }

  MachineInstr *addJump(MachineBasicBlock &Block, Place At,
                        const DebugLoc &Line,
                        const MachineOperand &Target) const override {
    MachineOperand Own = ownCopy(Target, *Block.getParent());
    if (Own.isReg())
      return build(Block, At, "JALR", Line).addDef(whole(0)).add(Own).addImm(0);
    Own.setTargetFlags(CallFlag);
    return build(Block, At, "PseudoTAIL", Line).add(Own);
  }

  void addReturn(MachineBasicBlock &Block, Registers Through) const override {
    addJump(Block, Block.end(), {},
            MachineOperand::CreateReg(whole(countr_zero(Through)), false));
  }

  void addFrame(MachineBasicBlock &Block, Registers) const override {
    const MCRegister Sp = whole(2), Ra = whole(1);
    const Place First = Block.begin(), End = Block.end();
    build(Block, First, "ADDI").addDef(Sp).addReg(Sp).addImm(-16);
    build(Block, First, Is64 ? "SD" : "SW").addReg(Ra).addReg(Sp).addImm(8);
    describeFrame(Block, First, 16, -8);
    build(Block, End, Is64 ? "LD" : "LW").addDef(Ra).addReg(Sp).addImm(8);
    build(Block, End, "ADDI").addDef(Sp).addReg(Sp).addImm(16);
    addReturn(Block, Link);
  }

private:
  bool Is64;
  unsigned CallFlag = 0;
};

} // namespace compiler_opt::share
