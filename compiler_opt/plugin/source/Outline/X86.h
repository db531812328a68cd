// What the outliner must know of x86-64. LLVM installs none of that target's
// headers, so instructions are known by their names.
#pragma once

#include "llvm/ADT/StringMap.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

namespace compiler_opt {

class X86 {
public:
  static constexpr unsigned CallBytes = 5, BytesToUnpair = 2;
  /// With its row in the linker's index.
  static constexpr unsigned UnwindEntryBytes = 28;

  explicit X86(llvm::MachineModuleInfo &Code)
      : X86(Code.getTarget(), Code.getContext()) {}

  X86(const llvm::TargetMachine &Machine, llvm::MCContext &Context)
      : Info(*Machine.getMCInstrInfo()),
        Registers(*Machine.getMCRegisterInfo()),
        Encoder(Machine.getTarget().createMCCodeEmitter(Info, Context)),
        AnyAddress(llvm::MCSymbolRefExpr::create(Context.createTempSymbol(),
                                                 Context)) {
    for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
      Opcodes[Info.getName(Opcode)] = Opcode;
    for (unsigned Number = 1; Number < Registers.getNumRegs(); ++Number)
      if (Registers.getName(Number) == llvm::StringRef("RSP"))
        StackPointer = Number;
  }

  /// Whether it does the same in a function that has been called from its
  /// place.
  bool canMove(const llvm::MachineInstr &I) const {
    using namespace llvm;
    if (startsPair(I) || endsPair(I))
      return true;
    if (isPseudo(I) || I.isBundled() || I.isTerminator() ||
        I.getFlag(MachineInstr::FrameSetup) ||
        I.getFlag(MachineInstr::FrameDestroy) || I.getPreInstrSymbol() ||
        I.getPostInstrSymbol() || I.getPCSections() || I.getHeapAllocMarker() ||
        nameOf(I).starts_with("ENDBR"))
      return false;
    if (I.isCall() ? jumpFor(I).empty() : I.hasUnmodeledSideEffects())
      return false;
    return all_of(I.operands(), [&](const MachineOperand &Operand) {
      if (Operand.isReg() && I.isCall())
        return Operand.isImplicit() || !Operand.getReg() ||
               mayJumpThrough(Operand.getReg());
      if (Operand.isReg())
        return !Operand.getReg() ||
               !Registers.regsOverlap(Operand.getReg(), StackPointer);
      if (!Operand.isGlobal())
        return Operand.isImm() || Operand.isRegMask() ||
               (Operand.isSymbol() && I.isCall());
      // The linker rewrites runs of TLS code, and may drop a comdat's statics.
      const GlobalValue &Global = *Operand.getGlobal();
      return !Global.isThreadLocal() &&
             !(Global.hasLocalLinkage() && Global.hasComdat());
    });
  }

  /// At -Oz, a small constant is loaded by a push and a pop.
  bool startsPair(const llvm::MachineInstr &I) const {
    return isPair(&I, I.getNextNode());
  }
  bool endsPair(const llvm::MachineInstr &I) const {
    return isPair(I.getPrevNode(), &I);
  }

  static unsigned bytesToJumpBack(unsigned Distance) {
    return Distance < 120 ? 2 : CallBytes;
  }

  /// For one that can move, or that ends an outlined function.
  unsigned bytesOf(const llvm::MachineInstr &I) {
    using namespace llvm;
    if (I.isTerminator() && I.isCall())
      return I.getOperand(0).isReg() ? 3 : CallBytes;
    auto [Known, IsNew] = Sizes.try_emplace(&I);
    if (!IsNew)
      return Known->second;
    MCInst Lowered;
    Lowered.setOpcode(shortOpcode(I));
    for (const MachineOperand &Operand : I.explicit_operands())
      Lowered.addOperand(
          Operand.isReg()   ? MCOperand::createReg(Operand.getReg())
          : Operand.isImm() ? MCOperand::createImm(Operand.getImm())
                            : MCOperand::createExpr(AnyAddress));
    SmallString<16> Bytes;
    SmallVector<MCFixup, 2> Fixups;
    Encoder->encodeInstruction(Lowered, Bytes, Fixups,
                               I.getMF()->getSubtarget());
    return Known->second = Bytes.size();
  }

  /// A push would need an entry in the unwind table, so pairs become moves.
  void makeFunctionOf(llvm::MachineBasicBlock &Body) const {
    for (llvm::MachineInstr &Pop : llvm::make_early_inc_range(Body))
      if (endsPair(Pop)) {
        int64_t Value = Pop.getPrevNode()->getOperand(0).getImm();
        llvm::MCRegister Into = Pop.getOperand(0).getReg();
        // Writing the lower half clears the upper.
        bool IsShort = Value >= 0;
        Pop.getPrevNode()->eraseFromParent();
        llvm::BuildMI(Body, Pop, llvm::DebugLoc(),
                      named(IsShort ? "MOV32ri" : "MOV64ri32"),
                      IsShort ? lowerHalfOf(Into) : Into)
            .addImm(Value);
        Pop.eraseFromParent();
      }
    if (llvm::MachineInstr &Last = Body.back(); Last.isCall())
      Last.setDesc(named(jumpFor(Last)));
    else
      llvm::BuildMI(&Body, llvm::DebugLoc(), named("RET64"));
  }

  llvm::MachineInstr *insertCall(llvm::MachineBasicBlock &Block,
                                 llvm::MachineBasicBlock::iterator At,
                                 const llvm::Function &Callee,
                                 const llvm::DebugLoc &Line) const {
    return llvm::BuildMI(Block, At, Line, named("CALL64pcrel32"))
        .addGlobalAddress(&Callee);
  }

  void addJump(llvm::MachineBasicBlock &Block, llvm::MCSymbol *To) const {
    llvm::BuildMI(&Block, llvm::DebugLoc(), named("TAILJMPd64")).addSym(To);
  }

private:
  bool isPair(const llvm::MachineInstr *Push,
              const llvm::MachineInstr *Pop) const {
    return Push && Pop && nameOf(*Push) == "PUSH64i32" &&
           Push->getOperand(0).isImm() && nameOf(*Pop) == "POP64r";
  }

  llvm::MCRegister lowerHalfOf(llvm::MCRegister Whole) const {
    return *llvm::find_if(Registers.subregs(Whole), [&](llvm::MCRegister Part) {
      return llvm::hasSingleElement(Registers.superregs(Part));
    });
  }

  const llvm::MCInstrDesc &named(llvm::StringRef Name) const {
    return Info.get(Opcodes.at(Name));
  }

  llvm::StringRef nameOf(const llvm::MachineInstr &I) const {
    return Info.getName(I.getOpcode());
  }

  /// The low bits of the target's flags give the form of the encoding.
  static bool isPseudo(const llvm::MachineInstr &I) {
    return I.isPseudo() || !(I.getDesc().TSFlags & 127);
  }

  /// A call that ends a piece becomes a tail call, which takes only these.
  bool mayJumpThrough(llvm::Register Number) const {
    return llvm::is_contained<llvm::StringRef>(
        {"RAX", "RCX", "RDX", "RSI", "RDI", "R8", "R9", "R11", "RIP"},
        llvm::StringRef(Registers.getName(Number)));
  }

  llvm::StringRef jumpFor(const llvm::MachineInstr &Call) const {
    return llvm::StringSwitch<llvm::StringRef>(nameOf(Call))
        .Case("CALL64pcrel32", "TAILJMPd64")
        .Case("CALL64r", "TAILJMPr64")
        .Case("CALL64m", "TAILJMPm64")
        .Default("");
  }

  /// The assembler takes the form with a one-byte constant, where there is one.
  unsigned shortOpcode(const llvm::MachineInstr &I) const {
    llvm::StringRef Name = nameOf(I);
    unsigned Count = I.getNumExplicitOperands();
    if (!Count || !I.getOperand(Count - 1).isImm() ||
        !llvm::isInt<8>(I.getOperand(Count - 1).getImm()))
      return I.getOpcode();
    Name.consume_back("32");
    auto Found = Opcodes.find((Name + "8").str());
    return Name.ends_with("i") && Found != Opcodes.end() ? Found->second
                                                         : I.getOpcode();
  }

  const llvm::MCInstrInfo &Info;
  const llvm::MCRegisterInfo &Registers;
  std::unique_ptr<llvm::MCCodeEmitter> Encoder;
  const llvm::MCExpr *AnyAddress;
  llvm::StringMap<unsigned> Opcodes;
  llvm::MCRegister StackPointer;
  llvm::DenseMap<const llvm::MachineInstr *, unsigned> Sizes;
};

} // namespace compiler_opt
