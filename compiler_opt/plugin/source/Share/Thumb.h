// Thumb-1 and Thumb-2, before LLVM places their pools of constants.
#pragma once

#include "Share/Isa.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt::share {

class Thumb : public Isa {
public:
  explicit Thumb(const MachineFunction &Sample)
      : Isa(Sample.getSubtarget()),
        HasLiterals(!Sample.getSubtarget().checkFeatures("+execute-only") &&
                    Sample.getTarget().getRelocationModel() == Reloc::Static) {
    addWidth([](unsigned Number) {
      return Number == 13   ? "SP"
             : Number == 14 ? "LR"
             : Number == 15 ? "PC"
                            : "R" + std::to_string(Number);
    });
    Link = bit(14), StackPointer = bit(13), Scratch = bit(12);
    CalleeSaved = bits(4, 11), Temporaries = bits(0, 3);
    // The short instructions have been chosen, and they take only low ones.
    Banks = {bits(0, 7)};
    HasNearJump = true;
    HasFarJump = Sample.getSubtarget().checkFeatures("+thumb2");
    if (HasFarJump)
      Banks.push_back(bits(8, 11));
    FrameBytes = 4, FrameDepth = 8, UnwindBytes = 8;
    setRole(Role::Call, {"tBL", "tBLXr"});
    setRole(Role::Exit,
            {"tBX_RET", "tPOP_RET", "t2LDMIA_RET", "tTAILJMPdND", "tTAILJMPr"});
    setRole(Role::Plain, {"t2IT", "tADDspi", "tSUBspi", "tADDrSPi", "tMOVSr"});
  }

  Role roleOf(const MachineInstr &I) const override {
    Role Usual = usualRoleOf(I);
    if (Usual == Role::Plain && (I.readsRegister(whole(15), nullptr) ||
                                 I.definesRegister(whole(15), nullptr)))
      return Role::Fixed;
    return Usual != Role::Plain && Info.isPredicated(I) ? Role::Fixed : Usual;
  }

  unsigned followersOf(const MachineInstr &I) const override {
    return nameOf(I) == "t2IT"
               ? 4 - countr_zero(uint64_t(I.getOperand(1).getImm()))
               : 0;
  }

  /// A switch may become a table of bytes, and a test for zero a `cbz`.
  unsigned patternBefore(const MachineInstr &I) const override {
    return I.isIndirectBranch() ? 5 : 0;
  }

  void addUnlisted(const MachineInstr &I, Registers &Uses,
                   Registers &Defs) const override {
    if (I.isReturn())
      Uses |= (CalleeSaved | (Defs & bit(15) ? 0 : Link)) & ~Defs;
  }

  unsigned bytesOf(const MachineInstr &I) const override {
    StringRef Name = nameOf(I);
    if (Name == "t2B" || Name == "t2Bcc" ||
        (Name == "t2LDRpci" && isLow(I.getOperand(0))))
      return 2;
    return becomesCbz(I) ? 0 : Isa::bytesOf(I);
  }

  const Constant *literalOf(const MachineInstr &I) const override {
    if (!isLiteralLoad(I) || !I.getOperand(1).isCPI())
      return nullptr;
    const MachineConstantPoolEntry &Entry =
        I.getMF()
            ->getConstantPool()
            ->getConstants()[I.getOperand(1).getIndex()];
    return Entry.isMachineConstantPoolEntry() ? nullptr : Entry.Val.ConstVal;
  }

  bool isLiteralLoad(const MachineInstr &I) const {
    return nameOf(I) == "tLDRpci" || nameOf(I) == "t2LDRpci";
  }

  const MachineOperand &targetOf(const MachineInstr &Call) const override {
    return Call.getOperand(Call.isReturn() ? 0 : 2);
  }

  std::optional<unsigned>
  farJumpBytes(const MachineInstr &Call) const override {
    if (HasFarJump || targetOf(Call).isReg())
      return bytesOf(Call);
    if (!HasLiterals || Call.readsRegister(whole(3), nullptr) ||
        !Call.modifiesRegister(whole(3), &RegisterInfo))
      return std::nullopt;
    return 8;
  }

  std::optional<int> stackOffsetOf(const MachineInstr &I) const override {
    if (!is_contained<StringRef>({"tLDRspi", "tSTRspi", "tADDrSPi"},
                                 nameOf(I)) ||
        I.getOperand(2).getImm() > 250)
      return {};
    return 4 * I.getOperand(2).getImm();
  }

  void setStackOffset(MachineInstr &I, int Bytes) const override {
    I.getOperand(2).setImm(Bytes / 4);
  }

  bool passesAllInRegisters(const MachineInstr &Call) const override {
    const MachineOperand &Target = targetOf(Call);
    if (Target.isSymbol() &&
        StringRef(Target.getSymbolName()).starts_with("__aeabi_"))
      return true;
    return all_of(Call.implicit_operands(), [&](const MachineOperand &Each) {
      return !Each.isReg() || Each.isDef() ||
             registersOf(Each.getReg()) & (bits(0, 1) | StackPointer);
    });
  }

  MachineInstr *addCall(MachineBasicBlock &Block, Place At,
                        const DebugLoc &Line, const Function &Callee,
                        Registers) const override {
    return always(build(Block, At, "tBL", Line)).addGlobalAddress(&Callee);
  }

  MachineInstr *addJump(MachineBasicBlock &Block, Place At,
                        const DebugLoc &Line,
                        const MachineOperand &Target) const override {
    return always(build(Block, At, Target.isReg() ? "tBX" : "tTAILJMPdND", Line)
                      .add(ownCopy(Target, *Block.getParent())));
  }

  void addFarJump(MachineBasicBlock &Block,
                  const MachineInstr &Call) const override {
    const MachineOperand &Target = targetOf(Call);
    if (HasFarJump || Target.isReg())
      return Isa::addFarJump(Block, Call);
    MachineFunction &MF = *Block.getParent();
    Module &M = *MF.getFunction().getParent();
    const Value *Address =
        Target.isGlobal()
            ? Target.getGlobal()
            : M.getOrInsertFunction(Target.getSymbolName(),
                                    Type::getVoidTy(M.getContext()))
                  .getCallee();
    always(build(Block, Block.end(), "tLDRpci")
               .addDef(whole(3))
               .addConstantPoolIndex(MF.getConstantPool()->getConstantPoolIndex(
                   cast<Constant>(Address), Align(4))));
    addJump(Block, Block.end(), {}, MachineOperand::CreateReg(whole(3), false));
  }

  void addReturn(MachineBasicBlock &Block, Registers) const override {
    always(build(Block, Block.end(), "tBX_RET"));
  }

  /// A second register keeps the stack aligned. It gets its old value back, and
  /// so must be one in which no call can return anything.
  bool canFrame(Registers Written) const override {
    return ~Written & bits(4, 7);
  }

  void addFrame(MachineBasicBlock &Block, Registers Written) const override {
    MCRegister Filler = whole(Log2_32(~Written & bits(4, 7)));
    Place First = Block.begin();
    always(build(Block, First, "tPUSH")).addReg(Filler).addReg(whole(14));
    describeFrame(Block, First, 8, -4);
    always(build(Block, Block.end(), "tPOP_RET"))
        .addDef(Filler)
        .addDef(whole(15));
  }

private:
  static MachineInstrBuilder always(MachineInstrBuilder Builder) {
    return Builder.addImm(14).addReg(0);
  }

  bool isLow(const MachineOperand &Operand) const {
    return registersOf(Operand.getReg()) & bits(0, 7);
  }

  bool becomesCbz(const MachineInstr &I) const {
    if (!HasFarJump || nameOf(I) != "tCMPi8" || I.getOperand(1).getImm())
      return false;
    auto Next = next_nodbg(I.getIterator(), I.getParent()->instr_end());
    return Next != I.getParent()->instr_end() && nameOf(*Next) == "t2Bcc" &&
           Next->getOperand(1).getImm() < 2;
  }

  bool HasLiterals;
};

} // namespace compiler_opt::share
