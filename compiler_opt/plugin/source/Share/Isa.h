// What sharing code must know of a processor that calls through a register.
// LLVM installs no target's headers, so instructions are known by their names.
#pragma once

#include "llvm/ADT/StringMap.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

namespace compiler_opt::share {
using namespace llvm;

/// A bit for each general register, by its number.
using Registers = uint32_t;

constexpr Registers bit(unsigned Number) { return Registers(1) << Number; }
constexpr Registers bits(unsigned First, unsigned Last) {
  return (bit(Last) - bit(First)) | bit(Last);
}

/// What an instruction may be in a shared piece.
enum class Role : uint8_t {
  Fixed, // Nothing: it stays where it is.
  Plain,
  Call,
  Exit, // A return or a tail call, which can only come last.
};

using Place = MachineBasicBlock::iterator;

class Isa {
public:
  virtual ~Isa() = default;

  /// The register that a call writes, and one that can stand in for it.
  Registers Link = 0, OtherLink = 0;
  Registers StackPointer = 0;
  /// A linker may overwrite these on the way to a far target.
  Registers Scratch = 0;
  /// Whether even a jump within a section may overwrite them.
  bool JumpTakesScratch = false;
  Registers CalleeSaved = 0;
  /// Those that are worth trying for a value that lives across no call.
  Registers Temporaries = 0;
  /// A value keeps to the set that it is in.
  SmallVector<Registers, 2> Banks;
  /// Whether an instruction's size depends on its registers.
  bool IsSizeByRegisters = false;

  unsigned CallBytes = 4, ReturnBytes = 2, UnwindBytes = 0;
  /// The code of a piece's frame, and its depth. They are 0 if it has none.
  unsigned FrameBytes = 0, FrameDepth = 0;
  /// Whether a call, or a jump, takes two bytes if its target is near.
  bool HasNearCall = false, HasNearJump = false;
  /// If not, a jump works only where its target is sure to be near.
  bool HasFarJump = true;
  static constexpr int NearBytes = 2, Reach = 2040;

  /// The general registers that overlap this one.
  Registers registersOf(MCRegister Register) const {
    return Overlaps[Register.id()];
  }
  /// The register of the same width with another number, if there is one.
  MCRegister renamed(MCRegister Register, unsigned Number) const {
    for (const auto &Width : Widths)
      if (Registers Own = registersOf(Register))
        if (Width[countr_zero(Own)] == Register)
          return Width[Number];
    return {};
  }
  MCRegister whole(unsigned Number) const { return Widths.front()[Number]; }

  StringRef nameOf(const MachineInstr &I) const {
    return Info.getName(I.getOpcode());
  }

  /// By its opcode alone.
  virtual Role roleOf(const MachineInstr &) const = 0;
  /// How many of the instructions after it must stay with it.
  virtual unsigned followersOf(const MachineInstr &) const { return 0; }
  /// How many instructions up to this one LLVM will still rewrite together.
  virtual unsigned patternBefore(const MachineInstr &) const { return 0; }
  /// Adds what it reads and writes, and does not list.
  virtual void addUnlisted(const MachineInstr &, Registers &Uses,
                           Registers &Defs) const = 0;
  /// As it will be in the linked program, if its target is not near.
  virtual unsigned bytesOf(const MachineInstr &I) const {
    return Info.getInstSizeInBytes(I);
  }
  /// The constant that it loads from its function's pool.
  virtual const Constant *literalOf(const MachineInstr &) const {
    return nullptr;
  }
  /// Whether another function may run straight on into it.
  virtual bool mayFollow(const MachineInstr &) const { return true; }

  /// The operand that names a call's target.
  virtual const MachineOperand &targetOf(const MachineInstr &Call) const {
    return Call.getOperand(0);
  }
  /// The cost of reaching this call's target by a jump from anywhere.
  virtual std::optional<unsigned> farJumpBytes(const MachineInstr &Call) const {
    return bytesOf(Call);
  }

  /// What it adds to the stack pointer, if that is all that it does.
  virtual std::optional<int> stackMoveOf(const MachineInstr &) const {
    return {};
  }
  virtual void setStackMove(MachineInstr &, int Bytes) const {}
  /// For a load, a store or an address that is relative to the stack pointer,
  /// and could reach 16 bytes further.
  virtual std::optional<int> stackOffsetOf(const MachineInstr &) const {
    return {};
  }
  virtual void setStackOffset(MachineInstr &, int Bytes) const {}
  /// Makes one instruction of the first two of these, if there is one.
  virtual void joinStackMove(ArrayRef<MachineInstr *> MoveAndAccesses) const {}

  virtual MachineInstr *addCall(MachineBasicBlock &, Place, const DebugLoc &,
                                const Function &, Registers Through) const = 0;
  /// To a symbol or a register.
  virtual MachineInstr *addJump(MachineBasicBlock &, Place, const DebugLoc &,
                                const MachineOperand &Target) const = 0;
  /// Appends what `farJumpBytes` has priced.
  virtual void addFarJump(MachineBasicBlock &Block,
                          const MachineInstr &Call) const {
    addJump(Block, Block.end(), {}, targetOf(Call));
  }
  virtual void addReturn(MachineBasicBlock &, Registers Through) const = 0;
  /// Whether a piece that writes these registers can have a frame.
  virtual bool canFrame(Registers Written) const { return FrameBytes; }
  /// For a call in a function that passes some arguments on the stack.
  virtual bool passesAllInRegisters(const MachineInstr &) const {
    return false;
  }
  /// Saves the link register before the block's code, and returns after it.
  virtual void addFrame(MachineBasicBlock &, Registers Written) const {}

protected:
  explicit Isa(const TargetSubtargetInfo &Subtarget)
      : Info(*Subtarget.getInstrInfo()),
        RegisterInfo(*Subtarget.getRegisterInfo()),
        Overlaps(RegisterInfo.getNumRegs()) {
    for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
      Opcodes[Info.getName(Opcode)] = Opcode;
  }

  /// Call it for the widest registers first.
  void addWidth(function_ref<std::string(unsigned Number)> NameOf) {
    StringMap<MCRegister> Named;
    for (unsigned Each = 1; Each < RegisterInfo.getNumRegs(); ++Each)
      Named[RegisterInfo.getName(Each)] = Each;
    auto &Width = Widths.emplace_back();
    for (unsigned Number = 0; Number < 32; ++Number)
      if ((Width[Number] = Named.lookup(NameOf(Number))))
        for (MCRegAliasIterator Alias(Width[Number], &RegisterInfo, true);
             Alias.isValid(); ++Alias)
          Overlaps[(*Alias).id()] |= bit(Number);
  }

  void setRole(Role Given, std::initializer_list<StringRef> Names) {
    for (StringRef Name : Names)
      Roles[Opcodes.at(Name)] = Given;
  }

  /// For an opcode that `setRole` has not named, by LLVM's description.
  Role usualRoleOf(const MachineInstr &I) const {
    if (auto Found = Roles.find(I.getOpcode()); Found != Roles.end())
      return Found->second;
    return I.isPseudo() || I.isCall() || I.isTerminator() ||
                   I.isNotDuplicable() || I.hasUnmodeledSideEffects()
               ? Role::Fixed
               : Role::Plain;
  }

  bool isStackPointer(const MachineOperand &Operand) const {
    return Operand.isReg() && registersOf(Operand.getReg()) == StackPointer;
  }

  MachineInstrBuilder build(MachineBasicBlock &Block, Place At, StringRef Name,
                            const DebugLoc &Line = {}) const {
    return BuildMI(Block, At, Line, Info.get(Opcodes.at(Name)));
  }

  /// A symbol's name may belong to a function that is freed sooner.
  static MachineOperand ownCopy(MachineOperand Target, MachineFunction &MF) {
    if (Target.isReg())
      return MachineOperand::CreateReg(Target.getReg(), false);
    if (Target.isSymbol())
      return MachineOperand::CreateES(
          MF.createExternalSymbolName(Target.getSymbolName()),
          Target.getTargetFlags());
    return Target;
  }

  /// Tells debuggers of a frame that holds the link register.
  void describeFrame(MachineBasicBlock &Block, Place At, int Bytes,
                     int LinkOffset) const {
    unsigned Number =
        RegisterInfo.getDwarfRegNum(whole(countr_zero(Link)), true);
    for (const MCCFIInstruction &Rule :
         {MCCFIInstruction::cfiDefCfaOffset(nullptr, Bytes),
          MCCFIInstruction::createOffset(nullptr, Number, LinkOffset)})
      build(Block, At, "CFI_INSTRUCTION")
          .addCFIIndex(Block.getParent()->addFrameInst(Rule));
  }

  const TargetInstrInfo &Info;
  const TargetRegisterInfo &RegisterInfo;

private:
  StringMap<unsigned> Opcodes;
  DenseMap<unsigned, Role> Roles;
  std::vector<Registers> Overlaps;
  SmallVector<std::array<MCRegister, 32>, 2> Widths;
};

} // namespace compiler_opt::share
