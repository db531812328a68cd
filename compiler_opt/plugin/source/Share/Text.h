// All the code that may be shared, as one string in which to look for repeats.
#pragma once

#include "Share/Listing.h"
#include "Share/Program.h"

#include <unordered_map>

namespace compiler_opt::share {

/// An instruction, or a few that must stay together.
struct Item {
  /// Equal for equal code. It is 0 for what cannot move, and between blocks.
  unsigned Key = 0;
  Role Is = Role::Fixed;
  MachineInstr *First = nullptr, *Last = nullptr;
  /// What it takes in a piece, and what its function saves without it.
  uint8_t Bytes = 0, Worth = 0;
  /// Whether it uses the stack in a way that a piece's frame would spoil.
  bool NeedsStack = false;
  /// The registers that it names, less a call's own link and stack pointer.
  Registers Named = 0, Written = 0, LiveBefore = 0;
  /// Its function, in `Text::Functions`.
  unsigned Home = 0;
};

/// An attribute of the pieces that use the stack pointer.
constexpr const char *UsesStack = "compiler-opt-uses-stack";

/// Gives the offset of each item, while the code shrinks and pieces are added.
class Addresses {
public:
  explicit Addresses(size_t Count) : Sums(Count + 1) {}

  void grow(size_t At, int Bytes) {
    for (++At; At < Sums.size(); At += At & -At)
      Sums[At] += Bytes;
  }

  int of(size_t At) const {
    int Sum = 0;
    for (; At; At -= At & -At)
      Sum += Sums[At];
    return Sum;
  }

private:
  std::vector<int> Sums;
};

class Text {
public:
  struct Member {
    Function *F;
    /// Its first item. The one before stands for the pieces that we add there.
    unsigned Begin;
    bool IsCommon;
  };

  explicit Text(const Program &Whole)
      : Whole(Whole), Processor(*Whole.Processor) {
    for (Function *F : Whole.common())
      add(*F);
    NumCommon = Functions.size();
    for (Function &F : Whole.M)
      if (F.hasFnAttribute(MayShare) && !Whole.isCommon(F))
        add(F);
    Items.emplace_back();
    Offsets = Addresses(Items.size());
    for (auto [At, Each] : enumerate(Items))
      Offsets.grow(At, Each.Worth);
    if (Processor.HasNearJump)
      priceNearCalls();
  }

  int addressOf(const Member &Each) const { return Offsets.of(Each.Begin); }

  const Member *memberFor(const Function *F) const {
    auto Found = Indices.find(F);
    return Found == Indices.end() ? nullptr : &Functions[Found->second];
  }

  std::vector<Item> Items;
  /// Those of the common section come first, in their order.
  std::vector<Member> Functions;
  size_t NumCommon;
  Addresses Offsets{0};

private:
  void add(Function &F) {
    Items.emplace_back();
    Indices[&F] = Functions.size();
    Functions.push_back({&F, unsigned(Items.size()), Whole.isCommon(F)});
    const Listing Code(Whole.codeOf(F), Processor);
    LiteralUses.clear(), LabelUses.clear();
    for (const Row &Each : Code.Rows) {
      ++LiteralUses[Processor.literalOf(*Each.I)];
      for (const MachineOperand &Operand : Each.I->explicit_operands())
        if (Operand.isMCSymbol())
          ++LabelUses[Operand.getMCSymbol()];
    }
    for (const Listing::Block &Block : Code.Blocks) {
      ArrayRef<Row> Rest(Code.Rows.data() + Block.Begin,
                         Block.End - Block.Begin);
      while (!Rest.empty()) {
        ArrayRef<Row> Rows =
            Rest.take_front(1 + Processor.followersOf(*Rest[0].I));
        Items.push_back(itemOf(Rows, Code.MF));
        Rest = Rest.drop_front(Rows.size());
      }
      Items.emplace_back();
    }
  }

  Item itemOf(ArrayRef<Row> Rows, const MachineFunction &MF) {
    Item Made{0, Rows.back().Is, Rows.front().I, Rows.back().I};
    Made.LiveBefore = Rows.front().LiveBefore;
    Made.Home = Functions.size() - 1;
    bool CanMove = !MF.getFunction().hasFnAttribute(IsPiece) &&
                   (Rows.size() == 1 || Made.Is == Role::Plain) &&
                   holdsItsLabels(Rows);
    std::string Signature;
    for (const Row &Each : Rows) {
      const MachineInstr &I = *Each.I;
      const unsigned Bytes = Processor.bytesOf(I);
      Made.Bytes += Bytes, Made.Worth += Bytes;
      if (const Constant *Literal = Processor.literalOf(I))
        Made.Bytes += 4, Made.Worth += 4 / LiteralUses[Literal];
      Registers Named = Each.Uses | Each.Defs, Written = Each.Defs;
      if (Each.Is == Role::Call) {
        const MachineOperand &Target = Processor.targetOf(I);
        Registers Usual = Processor.Link | Processor.StackPointer;
        Written &= ~(Usual | Processor.Scratch);
        Named = (Each.Uses & ~Processor.StackPointer) | Written;
        auto *Piece = Target.isGlobal() ? dyn_cast<Function>(Target.getGlobal())
                                        : nullptr;
        Made.NeedsStack = Piece && Piece->hasFnAttribute(IsPiece)
                              ? Piece->hasFnAttribute(UsesStack)
                              : MF.getFrameInfo().getMaxCallFrameSize() &&
                                    !Processor.passesAllInRegisters(I);
        // A routine that keeps to no convention may read the link register.
        CanMove &= Target.isReg() || !(Each.Uses & Processor.Scratch);
        CanMove &= Each.Clobbers || (Piece && Piece->hasFnAttribute(IsPiece));
      }
      Made.NeedsStack |=
          Named & Processor.StackPointer && !Processor.stackOffsetOf(I);
      Made.Named |= Named, Made.Written |= Written;
      CanMove &= Each.Is != Role::Fixed && Bytes && !isNeededToUnwind(Each, MF);
      sign(I, Signature);
    }
    if (CanMove)
      Made.Key = Keys.try_emplace(Signature, Keys.size() + 1).first->second;
    return Made;
  }

  /// A label and its one use can move together.
  bool holdsItsLabels(ArrayRef<Row> Rows) const {
    const MCSymbol *Label = Rows.front().I->getPreInstrSymbol();
    unsigned Uses = 0;
    for (const Row &Each : Rows) {
      if (&Each != Rows.data() && Each.I->getPreInstrSymbol())
        return false;
      for (const MachineOperand &Operand : Each.I->explicit_operands())
        if (Operand.isMCSymbol() && (++Uses, Operand.getMCSymbol() != Label))
          return false;
    }
    return !Label || (Uses == 1 && LabelUses.lookup(Label) == 1);
  }

  /// Arm's unwind tables are made from the prologue itself. Elsewhere, a table
  /// that a profiler reads must follow every move of the stack pointer.
  bool isNeededToUnwind(const Row &Each, const MachineFunction &MF) const {
    const Function &F = MF.getFunction();
    if (!F.needsUnwindTableEntry())
      return false;
    if (Processor.Link == bit(14))
      return Each.I->getFlag(MachineInstr::FrameSetup);
    return F.getUWTableKind() == UWTableKind::Async && isOfFrame(*Each.I);
  }

  void sign(const MachineInstr &I, std::string &Signature) const {
    auto Add = [&](uint64_t Word) {
      Signature.append(reinterpret_cast<char *>(&Word), sizeof Word);
    };
    Add(I.getOpcode());
    for (const MachineOperand &Operand : I.explicit_operands()) {
      Signature += char(Operand.getType());
      Add(Operand.isReg() ? Operand.getReg().id() : Operand.getTargetFlags());
      if (Operand.isImm())
        Add(Operand.getImm());
      else if (Operand.isGlobal())
        Add(uintptr_t(Operand.getGlobal())), Add(Operand.getOffset());
      else if (Operand.isSymbol())
        Signature.append(Operand.getSymbolName()).push_back(0);
      else if (Operand.isCPI())
        Add(uintptr_t(Processor.literalOf(I)));
    }
    // One site must not pass an argument in a register that a jump would take.
    if (I.isCall() && !I.isReturn() && !Processor.HasFarJump)
      Add(Processor.farJumpBytes(I).value_or(0));
  }

  void priceNearCalls() {
    for (auto [At, Each] : enumerate(Items)) {
      const Member *Target =
          Each.Last ? memberFor(Whole.movableTarget(*Each.Last)) : nullptr;
      if (!Target || !Target->IsCommon || !Functions[Each.Home].IsCommon)
        continue;
      const bool IsJump =
          Each.Last->isReturn() || Target->F->hasFnAttribute(IsTail);
      if ((IsJump || (Processor.HasNearCall && Each.Is == Role::Call)) &&
          std::abs(addressOf(*Target) - Offsets.of(At)) < Isa::Reach) {
        Offsets.grow(At, Isa::NearBytes - Each.Worth);
        Each.Worth = Isa::NearBytes;
      }
    }
  }

  const Program &Whole;
  const Isa &Processor;
  DenseMap<const Function *, unsigned> Indices;
  std::unordered_map<std::string, unsigned> Keys;
  DenseMap<const Constant *, unsigned> LiteralUses;
  DenseMap<const MCSymbol *, unsigned> LabelUses;
};

} // namespace compiler_opt::share
