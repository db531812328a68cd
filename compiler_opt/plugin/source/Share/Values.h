// The values of a function after register allocation. A value is a set of
// writes and reads that must all use one register.
#pragma once

#include "Share/Listing.h"
#include "llvm/ADT/IntEqClasses.h"

namespace compiler_opt::share {

class Values {
public:
  struct Value {
    unsigned Register = 0;
    /// The registers that it could have. None, if it must keep its own.
    Registers Allowed = ~0u;
    /// The rows just after which it holds its register.
    SmallVector<unsigned, 4> Points;
    SmallVector<std::pair<unsigned, MachineOperand *>, 4> Operands;
  };

  Values(Listing &Code, const Isa &Processor)
      : Code(Code), Processor(Processor), Holders(Code.Rows.size()),
        AtEntry(Code.Blocks.size()) {
    const MachineRegisterInfo &Info = Code.MF.getRegInfo();
    for (const CalleeSavedInfo &Each :
         Code.MF.getFrameInfo().getCalleeSavedInfo())
      Saved |= Processor.registersOf(Each.getReg());
    for (unsigned Number = 0; Number < 32; ++Number)
      if (MCRegister Whole = Processor.whole(Number);
          !Whole || Info.isReserved(Whole))
        Reserved |= bit(Number);
    Saved &= Processor.CalleeSaved;
    newValue(0).Allowed = 0; // What calls overwrite, in any register.
    for (auto [Block, Own] : zip(Code.Blocks, AtEntry))
      forEach(Block.LiveIn, [&, &Block = Block, &Own = Own](unsigned Number) {
        Own[Number] = All.size();
        newValue(Number);
        if (Block.Own->isEHPad() || Block.Own->isEntryBlock() ||
            Block.Own->pred_empty())
          All.back().Allowed = 0;
      });
    for (auto [Block, Own] : zip(Code.Blocks, AtEntry))
      follow(Block, Own);
    gather();
  }

  template <typename Visitor>
  static void forEach(Registers Set, Visitor Visit) {
    for (; Set; Set &= Set - 1)
      Visit(countr_zero(Set));
  }

  /// The values that must trade two registers for `First` to take `Wanted`.
  /// Empty if they cannot. `Work` is charged for the search.
  SmallVector<unsigned, 8> trade(unsigned First, unsigned Wanted,
                                 int64_t &Work) {
    const unsigned Both = All[First].Register ^ Wanted;
    SmallVector<unsigned, 8> Chain{First};
    Seen[First] = ++Visit;
    for (size_t Next = 0; Next < Chain.size(); ++Next) {
      const Value &Each = All[Chain[Next]];
      const unsigned Other = Each.Register ^ Both;
      if (!(Each.Allowed & bit(Other)))
        return {};
      for (unsigned Point : Each.Points) {
        --Work;
        const int Holder = Holders[Point][Other];
        if (Holder != Nobody && std::exchange(Seen[Holder], Visit) != Visit) {
          if (!All[Holder].Allowed)
            return {};
          Chain.push_back(Holder);
        }
      }
    }
    return Chain;
  }

  /// Changes only the instructions. Doing it twice undoes it.
  void swapOperands(ArrayRef<unsigned> Chain, unsigned Both) {
    for (unsigned Index : Chain)
      for (auto [Row, Operand] : All[Index].Operands) {
        unsigned Old = countr_zero(Processor.registersOf(Operand->getReg()));
        Operand->setReg(Processor.renamed(Operand->getReg(), Old ^ Both));
      }
  }

  /// Call it after `swapOperands`, to keep that change.
  void keep(ArrayRef<unsigned> Chain, unsigned Both) {
    for (unsigned Index : Chain)
      for (unsigned Point : All[Index].Points)
        Holders[Point][All[Index].Register] = Nobody;
    for (unsigned Index : Chain) {
      All[Index].Register ^= Both;
      for (unsigned Point : All[Index].Points)
        Holders[Point][All[Index].Register] = Index;
    }
    HasChanged = true;
  }

  /// Brings LLVM's lists of live registers, and debug information, up to date.
  void finish() {
    if (!HasChanged)
      return;
    for (auto [Block, Own] : zip(Code.Blocks, AtEntry)) {
      const auto Old = Block.Own->getLiveIns();
      Block.Own->clearLiveIns();
      for (auto Each : Old) {
        const Registers Set = Processor.registersOf(Each.PhysReg) & ~Reserved;
        if (Set & Block.LiveIn)
          Each.PhysReg =
              nowFor(Each.PhysReg, Own[countr_zero(Set & Block.LiveIn)]);
        if (!Set || Set & Block.LiveIn || Block.Own->isEHPad())
          Block.Own->addLiveIn(Each);
      }
      Block.Own->sortUniqueLiveIns();
    }
    for (auto [Operand, Index] : Notes)
      Operand->setReg(Index == Nobody ? MCRegister()
                                      : nowFor(Operand->getReg(), Index));
  }

  std::vector<Value> All;
  /// The callee's registers that this function saves, and so may use.
  Registers Saved = 0;

private:
  static constexpr int Nobody = -1, Clobber = 0;
  struct ByRegister : std::array<int, 32> {
    ByRegister() { fill(Nobody); }
  };

  MCRegister nowFor(MCRegister Old, int Index) const {
    return All[Index].Allowed ? Processor.renamed(Old, All[Index].Register)
                              : Old;
  }

  Value &newValue(unsigned Number) {
    Sets.grow(All.size() + 1);
    All.emplace_back().Register = Number;
    return All.back();
  }

  void follow(const Listing::Block &Block, ByRegister Now) {
    unsigned At = Block.Begin;
    Registers Held = Block.LiveIn;
    for (MachineInstr &I : *Block.Own)
      if (isListed(I)) {
        followRow(At, Now);
        Held = Code.Rows[At].LiveAfter | Code.Rows[At].Defs;
        ++At;
      } else if (I.isDebugValue()) {
        for (MachineOperand &Operand : I.debug_operands())
          if (Registers Set =
                  Operand.isReg()
                      ? Processor.registersOf(Operand.getReg()) & ~Reserved
                      : 0)
            if (!I.isDebugEntryValue())
              Notes.push_back(
                  {&Operand, Set & Held ? Now[countr_zero(Set)] : Nobody});
      }
    for (const MachineBasicBlock *Next : Block.Own->successors()) {
      const unsigned Index = Code.indexOf(*Next);
      forEach(Code.Blocks[Index].LiveIn, [&](unsigned Number) {
        Sets.join(Now[Number], AtEntry[Index][Number]);
      });
    }
    if (Block.Own->succ_empty())
      forEach(Block.LiveOut,
              [&](unsigned Number) { All[Now[Number]].Allowed = 0; });
  }

  void followRow(unsigned At, ByRegister &Now) {
    const Row &Here = Code.Rows[At];
    MachineInstr &I = *Here.I;
    const ByRegister Before = Now;
    const bool MayGoOn = I.isReturn() && Here.LiveAfter;
    forEach(Here.Clobbers, [&](unsigned Number) { Now[Number] = Clobber; });
    forEach(Here.Defs, [&](unsigned Number) {
      Now[Number] = All.size(), newValue(Number);
    });
    // A write that may not happen, or is of a part, carries the old value on.
    const bool CarriesOn =
        Here.Is == Role::Fixed ||
        Code.MF.getSubtarget().getInstrInfo()->isPredicated(I) ||
        I.getDesc().getNumDefs() > 2 ||
        count_if(I.all_defs(), [&](const MachineOperand &Each) {
          return !Each.isImplicit() && Processor.registersOf(Each.getReg());
        }) > 1;
    Registers Named = 0;
    for (MachineOperand &Operand : I.operands()) {
      const Registers Set =
          Operand.isReg() ? Processor.registersOf(Operand.getReg()) : 0;
      if (!Set)
        continue;
      if (Operand.isUse() && Operand.isUndef()) {
        // Its instruction reads anything, but may be tied to a write.
        forEach(Set & Here.Defs,
                [&](unsigned Number) { All[Now[Number]].Allowed = 0; });
        continue;
      }
      Named |= Set;
      forEach(Set, [&](unsigned Number) {
        Value &Own = All[(Operand.isDef() ? Now : Before)[Number]];
        Own.Allowed &= allowedFor(Operand, Here);
        Own.Operands.push_back({At, &Operand});
        if (Operand.isDef() && Here.Uses & bit(Number) &&
            (CarriesOn || Operand.isTied()))
          Sets.join(Before[Number], Now[Number]);
      });
    }
    forEach(Here.Uses & (I.isCall() || I.isReturn() ? ~0u : ~Named),
            [&](unsigned Number) {
              if (!(Named & bit(Number)) || !isTargetOf(I, Number))
                All[Before[Number]].Allowed = 0;
            });
    forEach(Here.Defs & ~Named,
            [&](unsigned Number) { All[Now[Number]].Allowed = 0; });
    forEach(Here.LiveAfter | Here.Defs | Here.Clobbers,
            [&](unsigned Number) { Holders[At][Number] = Now[Number]; });
    if (MayGoOn)
      forEach(Here.LiveAfter & Here.Defs,
              [&](unsigned Number) { Sets.join(Before[Number], Now[Number]); });
    // An instruction with several results may write one before it has read all.
    if (CarriesOn || any_of(I.all_defs(), [](const MachineOperand &Each) {
          return Each.isEarlyClobber();
        }))
      forEach(Here.Uses & ~Here.Clobbers, [&](unsigned Number) {
        if (Holders[At][Number] == Nobody)
          Holders[At][Number] = Before[Number];
      });
  }

  bool isTargetOf(const MachineInstr &I, unsigned Number) const {
    return I.isCall() && Processor.roleOf(I) != Role::Fixed &&
           none_of(I.implicit_operands(),
                   [&](const MachineOperand &Each) {
                     return Each.isReg() && Each.isUse() &&
                            Processor.registersOf(Each.getReg()) & bit(Number);
                   }) &&
           Processor.targetOf(I).isReg() &&
           Processor.registersOf(Processor.targetOf(I).getReg()) == bit(Number);
  }

  Registers allowedFor(const MachineOperand &Operand, const Row &Here) {
    const MachineInstr &I = *Here.I;
    const MCRegister Own = Operand.getReg();
    if (Here.IsPinned || isOfFrame(I) || I.hasExtraSrcRegAllocReq() ||
        I.hasExtraDefRegAllocReq() ||
        I.hasUnmodeledSideEffects() && Here.Is == Role::Fixed ||
        !Processor.renamed(Own, countr_zero(Processor.registersOf(Own))))
      return 0;
    if (Operand.isImplicit())
      return I.isCall() || I.isReturn() ||
                     !I.getDesc().implicit_uses().empty() &&
                         is_contained(I.getDesc().implicit_uses(), Own) ||
                     is_contained(I.getDesc().implicit_defs(), Own)
                 ? 0
                 : ~0u;
    if (I.isKill() || I.isImplicitDef())
      return ~0u;
    const TargetRegisterClass *Class =
        Code.MF.getSubtarget().getInstrInfo()->getRegClass(
            I.getDesc(), Operand.getOperandNo());
    if (!Class || I.isVariadic() && !I.isCall())
      return 0;
    auto [Entry, IsNew] = Classes.try_emplace(Class);
    if (IsNew)
      for (MCRegister Each : *Class)
        Entry->second |= Processor.registersOf(Each);
    return Entry->second;
  }

  /// Joins the parts of each value into its first.
  void gather() {
    auto Leader = [&](int &Index) {
      if (Index != Nobody)
        Index = Sets.findLeader(Index);
    };
    for (unsigned Index = 0; Index < All.size(); ++Index) {
      Value &Part = All[Index], &Whole = All[Sets.findLeader(Index)];
      if (&Part == &Whole)
        continue;
      Whole.Allowed &= std::exchange(Part.Allowed, 0);
      Whole.Operands.append(Part.Operands);
    }
    for (auto [Point, Own] : enumerate(Holders))
      for (int &Holder : Own)
        if (Leader(Holder); Holder > Clobber)
          All[Holder].Points.push_back(Point);
    for (ByRegister &Own : AtEntry)
      for_each(Own, Leader);
    for (auto &[Operand, Index] : Notes)
      Leader(Index);
    const Registers Usable =
        (~Processor.CalleeSaved | Saved) & ~Reserved & ~Processor.Scratch;
    for (Value &Each : All) {
      auto Bank = find_if(Processor.Banks, [&](Registers Set) {
        return Set & bit(Each.Register);
      });
      Each.Allowed &=
          Bank == Processor.Banks.end() || Reserved & bit(Each.Register)
              ? 0
              : *Bank & Usable;
    }
    Seen.resize(All.size());
  }

  Listing &Code;
  const Isa &Processor;
  Registers Reserved = 0;
  IntEqClasses Sets;
  /// Which value has each register just after each row, and as a block starts.
  std::vector<ByRegister> Holders, AtEntry;
  /// The operands of debug information, with their values.
  std::vector<std::pair<MachineOperand *, int>> Notes;
  DenseMap<const TargetRegisterClass *, Registers> Classes;
  std::vector<unsigned> Seen;
  unsigned Visit = 0;
  bool HasChanged = false;
};

} // namespace compiler_opt::share
