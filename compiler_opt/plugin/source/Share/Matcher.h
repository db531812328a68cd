// Makes more code repeat, by other registers and another order of instructions.
//
//   mov r0, r5; movs r1, #0; bl f        movs r1, #0; mov r0, r4; bl f
//   movs r1, #0; mov r0, r4; bl f   =>   movs r1, #0; mov r0, r4; bl f
//
// It counts the short runs of instructions in the whole program, and then takes
// each change that makes a function's runs more common.
#pragma once

#include "Share/Program.h"
#include "Share/Values.h"

namespace compiler_opt::share {

class Matcher {
public:
  explicit Matcher(const Program &Whole)
      : Whole(Whole), Processor(*Whole.Processor) {}

  void run() {
    size_t Instructions = 0;
    for (const MachineFunction *MF : Whole.Functions)
      for (const MachineBasicBlock &Block : *MF)
        Instructions += count_if(Block, isListed);
    Counts.resize(PowerOf2Ceil(16 * Instructions + 1));
    for (int Pass = -1; Pass < Passes; ++Pass)
      for (MachineFunction *MF : Whole.Functions) {
        Listing Code(*MF, Processor);
        read(Code);
        if (Pass < 0) {
          listRuns(to_vector(seq<unsigned>(Words.size())), Before);
          count(Before, +1);
        } else {
          rename(Code);
          reorder();
        }
      }
    for (MachineFunction *MF : Whole.Functions)
      for (MachineBasicBlock &Block : *MF)
        for (MachineInstr &I : make_early_inc_range(Block))
          if (doesNothing(I))
            I.eraseFromParent();
  }

private:
  static constexpr unsigned LongestRun = 4, Farthest = 6;
  static constexpr int Passes = 2;

  struct Word {
    Row *Own;
    /// Checksums, of all but its registers and of the whole. The second is 0 if
    /// no piece can hold it.
    uint64_t Rest, Sum = 0;
    int Bytes = 0;
    bool StartsBlock = false, IsCopy = false, MayMove = false;
  };

  struct Run {
    uint32_t Slot, Tag;
    float Worth;
  };

  /// A run whose slot is in use goes uncounted, which only blurs the score.
  struct Count {
    uint16_t Tag = 0, Times = 0;
  };

  bool doesNothing(const MachineInstr &I) const {
    // On AArch64, a move clears the upper half of its register.
    if (Processor.ReturnBytes == 4 || I.getNumImplicitOperands())
      return false;
    const TargetInstrInfo &Info = *I.getMF()->getSubtarget().getInstrInfo();
    auto Copy = Info.isCopyInstr(I);
    return Copy && !Info.isPredicated(I) &&
           Processor.registersOf(Copy->Source->getReg()) & Processor.Banks[0] &&
           Copy->Source->getReg() == Copy->Destination->getReg();
  }

  /// Addresses differ from run to run, so symbols are numbered as they come.
  uint64_t numberOf(const void *Symbol) {
    return Numbers.try_emplace(Symbol, Numbers.size()).first->second;
  }

  void measure(Word &Each) const {
    const MachineInstr &I = *Each.Own->I;
    if (Each.IsCopy && doesNothing(I))
      Each.Bytes = 0;
    else if (Processor.IsSizeByRegisters || !Each.Bytes)
      Each.Bytes = Processor.bytesOf(I);
    Each.Sum = Each.Own->Is != Role::Fixed && Each.Bytes ? Each.Rest : 0;
    if (Each.Sum)
      for (const MachineOperand &Operand : I.explicit_operands())
        if (Operand.isReg())
          Each.Sum = (Each.Sum ^ Operand.getReg().id()) * 0xBF58476D1CE4E5B9 +
                     (Each.Sum >> 32);
  }

  void read(Listing &Code) {
    Words.clear();
    for (const Listing::Block &Block : Code.Blocks)
      for (unsigned At = Block.Begin; At < Block.End; ++At) {
        const MachineInstr &I = *Code.Rows[At].I;
        Word Made{&Code.Rows[At], mixed(0, I.getOpcode())};
        for (const MachineOperand &Operand : I.explicit_operands())
          if (Operand.isGlobal())
            Made.Rest = mixed(Made.Rest + Operand.getOffset(),
                              numberOf(Operand.getGlobal()));
          else
            Made.Rest = mixed(Made.Rest, Operand.isCPI()
                                             ? numberOf(Processor.literalOf(I))
                                             : checksumOf(Operand));
        Made.StartsBlock = At == Block.Begin;
        Made.IsCopy =
            Code.MF.getSubtarget().getInstrInfo()->isCopyInstr(I).has_value();
        measure(Words.emplace_back(Made));
        Words.back().MayMove = mayReorder(At);
      }
  }

  /// Each run that holds one of these rows, which are in order.
  void listRuns(ArrayRef<unsigned> Rows, std::vector<Run> &Found) const {
    const float CallBytes = Processor.HasNearCall ? 3 : 3.5;
    Found.clear();
    unsigned Start = 0;
    for (unsigned Row : Rows)
      for (Start = std::max<int>(Start, Row - LongestRun + 1); Start <= Row;
           ++Start) {
        uint64_t Sum = 0;
        int Bytes = 0;
        for (unsigned At = Start;
             At < std::min<size_t>(Start + LongestRun, Words.size()); ++At) {
          const Word &Each = Words[At];
          if (!Each.Sum || (At > Start && Each.StartsBlock))
            break;
          Sum = (Sum + Each.Sum) * 0x9E3779B97F4A7C15, Bytes += Each.Bytes;
          // A long repeat is counted through each of the runs in it.
          const unsigned Length = At - Start + 1;
          if (At >= Row && Length > 1)
            Found.push_back({uint32_t(Sum >> 32 & (Counts.size() - 1)),
                             uint16_t(Sum >> 16),
                             1.5f * (Bytes - CallBytes) / (Length * Length)});
          if (Each.Own->Is != Role::Plain)
            break;
        }
      }
  }

  void count(ArrayRef<Run> Runs, int Change) {
    for (const Run &Each : Runs) {
      Count &Own = Counts[Each.Slot];
      if (!Own.Times)
        Own.Tag = Each.Tag;
      if (Own.Tag == Each.Tag)
        Own.Times = std::clamp(Own.Times + Change, 0, UINT16_MAX);
    }
  }

  /// In bytes, roughly. The runs themselves must not be in the counts.
  float scoreOf(ArrayRef<unsigned> Rows, ArrayRef<Run> Runs) const {
    float Score = 0;
    for (const Run &Each : Runs)
      if (const Count &Others = Counts[Each.Slot]; Others.Tag == Each.Tag)
        Score += Each.Worth * Others.Times / (Others.Times + 4.5f);
    for (unsigned Row : Rows)
      Score -= Words[Row].Bytes;
    return Score;
  }

  void rename(Listing &Code) {
    Values Found(Code, Processor);
    int64_t Work = 1000 * Words.size();
    std::vector<unsigned> Rows;
    for (unsigned Index = 0; Index < Found.All.size() && Work > 0; ++Index) {
      const Values::Value &Own = Found.All[Index];
      const bool IsSaved = Found.Saved & bit(Own.Register);
      const bool IsInTheWay =
          Processor.JumpTakesScratch && Processor.Scratch & bit(Own.Register);
      const Registers Worthwhile =
          IsInTheWay ? ~Processor.OtherLink
                     : Processor.Temporaries | (IsSaved ? Found.Saved : 0);
      Values::forEach(
          Own.Allowed & Worthwhile & ~bit(Own.Register), [&](unsigned Wanted) {
            const unsigned Both = Own.Register ^ Wanted;
            const auto Chain = Both ? Found.trade(Index, Wanted, Work)
                                    : SmallVector<unsigned, 8>();
            // Each chain is tried once, from its first value.
            if (Chain.empty() || *min_element(Chain) != Index)
              return;
            Rows.clear();
            for (unsigned Each : Chain)
              for (auto [Row, Operand] : Found.All[Each].Operands)
                Rows.push_back(Row);
            sort(Rows);
            Rows.erase(unique(Rows), Rows.end());
            Work -= 10 * Rows.size();
            auto Swap = [&] {
              Found.swapOperands(Chain, Both);
              for (unsigned Row : Rows)
                measure(Words[Row]);
            };
            if (takeIfBetter(Rows, Swap, Swap,
                             Processor.JumpTakesScratch &&
                                 Processor.Scratch & bit(Own.Register)))
              Found.keep(Chain, Both);
          });
    }
    Found.finish();
  }

  template <typename Change, typename Undoing>
  bool takeIfBetter(ArrayRef<unsigned> Rows, Change Do, Undoing Undo,
                    float Bonus = 0) {
    listRuns(Rows, Before);
    count(Before, -1);
    const float Old = scoreOf(Rows, Before);
    Do();
    listRuns(Rows, After);
    const bool IsBetter = scoreOf(Rows, After) + Bonus > Old + 0.001f;
    if (!IsBetter)
      Undo();
    count(IsBetter ? After : Before, +1);
    return IsBetter;
  }

  bool mayReorder(unsigned At) const {
    const MachineInstr &I = *Words[At].Own->I;
    return Words[At].Own->Is == Role::Plain && !isOfFrame(I) &&
           !Processor.followersOf(I) &&
           !(At && Processor.followersOf(*Words[At - 1].Own->I)) &&
           !(Words[At].Own->Defs & Processor.StackPointer) &&
           !I.getMF()->getSubtarget().getInstrInfo()->isPredicated(I);
  }

  bool areIndependent(const MachineInstr &A, const MachineInstr &B) const {
    auto TouchesMemory = [&](const MachineInstr &I) {
      return I.mayLoadOrStore() && !Processor.literalOf(I);
    };
    if (TouchesMemory(A) && TouchesMemory(B) &&
        (A.hasOrderedMemoryRef() || B.hasOrderedMemoryRef() ||
         A.mayAlias(static_cast<AAResults *>(nullptr), B, false)))
      return false;
    if (A.mayRaiseFPException() && B.mayRaiseFPException())
      return false;
    const TargetRegisterInfo &Info =
        *A.getMF()->getSubtarget().getRegisterInfo();
    for (const MachineOperand &First : A.operands())
      for (const MachineOperand &Second : B.operands())
        if (First.isReg() && Second.isReg() &&
            (First.isDef() || Second.isDef()) && First.getReg() &&
            Second.getReg() && !(First.isDead() && Second.isDead()) &&
            Info.regsOverlap(First.getReg(), Second.getReg()))
          return false;
    return true;
  }

  /// Tries each instruction a few places later, and a few places earlier.
  void reorder() {
    for (int From = 0; From < int(Words.size()); ++From)
      for (int Step : {+1, -1})
        for (int To = From + Step;
             Words[From].MayMove && To >= 0 && To < int(Words.size()) &&
             std::abs(To - From) <= Farthest;
             To += Step) {
          if (Words[Step > 0 ? To : To + 1].StartsBlock || !Words[To].MayMove ||
              !areIndependent(*Words[From].Own->I, *Words[To].Own->I))
            break;
          if (To == From - 1)
            continue; // The other of the two has tried that.
          const auto Rows = to_vector<8>(
              seq_inclusive<unsigned>(std::min(From, To), std::max(From, To)));
          if (takeIfBetter(
                  Rows, [&] { moveWord(From, To); },
                  [&] { moveWord(To, From); })) {
            moveInstruction(Rows, To, Step);
            break;
          }
        }
  }

  void moveWord(int From, int To) {
    for (const int Step = To > From ? 1 : -1; From != To; From += Step) {
      std::swap(Words[From], Words[From + Step]);
      std::swap(Words[From].StartsBlock, Words[From + Step].StartsBlock);
    }
  }

  /// To where its word now is. It takes along the debug values that follow it.
  void moveInstruction(ArrayRef<unsigned> Rows, int To, int Step) {
    MachineInstr &I = *Words[To].Own->I, &Passed = *Words[To - Step].Own->I;
    MachineBasicBlock &Block = *I.getParent();
    auto After = [&](MachineInstr &Each) {
      return next_nodbg(Place(Each), Block.end());
    };
    Block.splice(Step > 0 ? After(Passed) : Place(Passed), &Block, I, After(I));
    for (unsigned Row : Rows)
      Words[Row].Own->I->clearKillInfo();
  }

  const Program &Whole;
  const Isa &Processor;
  DenseMap<const void *, unsigned> Numbers;
  std::vector<Count> Counts;
  std::vector<Run> Before, After;
  /// The function at hand.
  std::vector<Word> Words;
};

} // namespace compiler_opt::share
