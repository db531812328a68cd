// Orders the common section, so that calls and jumps come within reach of their
// short forms, and functions that load the same constants can share a pool.
#pragma once

#include "Share/Program.h"

#include <numeric>

namespace compiler_opt::share {

/// Moves one group of functions at a time, next to a group that it is tied to.
class Order {
public:
  /// Functions that must stay together.
  struct Group {
    std::vector<Function *> Functions;
    int Bytes = 0, Start = 0;
    unsigned Position = 0;
    std::vector<unsigned> Ties;
  };

  /// Two places that save bytes if they are near each other.
  struct Tie {
    unsigned From, To;
    int FromOffset, ToOffset, Reach;
    /// In quarters of a byte.
    int Gain;
  };

  Order(const Program &Whole, ArrayRef<Function *> Functions) : Whole(Whole) {
    measure(Functions);
    for (auto [Index, Each] : enumerate(Ties))
      for (unsigned End : {Each.From, Each.To})
        Groups[End].Ties.push_back(Index);
    Sequence.resize(Groups.size());
    std::iota(Sequence.begin(), Sequence.end(), 0);
    settle(0, Sequence.size());
  }

  void improve() {
    constexpr int Passes = 5;
    Seen.resize(Ties.size());
    for (int Pass = 0; Pass < Passes; ++Pass)
      for (unsigned Moved = 0; Moved < Groups.size(); ++Moved)
        tryMoving(Moved);
    for (unsigned Index : Sequence)
      for (Function *F : Groups[Index].Functions) {
        F->removeFromParent();
        Whole.M.getFunctionList().push_back(F);
      }
  }

private:
  void measure(ArrayRef<Function *> Functions) {
    const Isa &Processor = *Whole.Processor;
    struct Spot {
      unsigned Group;
      int Offset;
    };
    DenseMap<const Function *, Spot> Starts;
    MapVector<const Constant *, std::vector<Spot>> Literals;
    std::vector<std::pair<Spot, const Function *>> Calls;
    bool IsAttached = false;
    for (Function *F : Functions) {
      if (!std::exchange(IsAttached, F->hasFnAttribute(Attached)))
        Groups.emplace_back();
      Group &Own = Groups.back();
      Own.Functions.push_back(F);
      auto Here = [&] { return Spot{unsigned(Groups.size() - 1), Own.Bytes}; };
      Starts[F] = Here();
      for (const MachineBasicBlock &Block : Whole.codeOf(*F))
        for (const MachineInstr &I : Block) {
          const Function *Target = Whole.movableTarget(I);
          const bool MayBeNear =
              Target &&
              (I.isReturn() || Target->hasFnAttribute(IsTail) ||
               (Processor.HasNearCall && Processor.roleOf(I) == Role::Call));
          if (MayBeNear)
            Calls.push_back({Here(), Target});
          if (const Constant *Literal = Processor.literalOf(I)) {
            auto &Spots = Literals[Literal];
            if (Spots.empty() || Spots.back().Group != Here().Group)
              Spots.push_back(Here()), Own.Bytes += 3;
          }
          // About half of those will be near.
          Own.Bytes += MayBeNear ? 3 : Processor.bytesOf(I);
        }
    }
    auto Add = [&](Spot From, Spot To, int Reach, int Gain) {
      if (From.Group != To.Group)
        Ties.push_back(
            {From.Group, To.Group, From.Offset, To.Offset, Reach, Gain});
    };
    // The code will still shrink. A pool lies at the end of all its users.
    constexpr int CallReach = Isa::Reach + 100, PoolReach = 500;
    for (auto [From, Target] : Calls)
      if (auto To = Starts.find(Target); To != Starts.end())
        Add(From, To->second, CallReach, 8);
    // Each user of a constant is tied to a few of the others.
    for (auto &[Literal, Spots] : Literals)
      for (size_t First = 0; First < Spots.size(); ++First)
        for (size_t Second = First + 1;
             Second < std::min(First + 9, Spots.size()); ++Second)
          Add(Spots[First], Spots[Second], PoolReach,
              std::max<int>(24 / Spots.size(), 2));
  }

  void settle(size_t Begin, size_t End) {
    for (size_t At = Begin; At < End; ++At) {
      const Group *Before = At ? &Groups[Sequence[At - 1]] : nullptr;
      Groups[Sequence[At]].Position = At;
      Groups[Sequence[At]].Start = Before ? Before->Start + Before->Bytes : 0;
    }
  }

  /// To just before the group that now has this position.
  struct Move {
    unsigned Moved, Position;
  };

  int startOf(size_t Position) const {
    const Group &Last = Groups[Sequence.back()];
    return Position < Sequence.size() ? Groups[Sequence[Position]].Start
                                      : Last.Start + Last.Bytes;
  }

  int startAfter(const Move &Made, unsigned Index) const {
    const Group &Moved = Groups[Made.Moved], &Own = Groups[Index];
    if (Index == Made.Moved)
      return startOf(Made.Position) -
             (Made.Position > Moved.Position ? Moved.Bytes : 0);
    return Own.Start + Moved.Bytes * ((Own.Position >= Made.Position) -
                                      (Own.Position > Moved.Position));
  }

  int changeOf(const Move &Made, const Tie &Each) const {
    auto IsNear = [&](int From, int To) {
      return std::abs(From + Each.FromOffset - To - Each.ToOffset) < Each.Reach;
    };
    return Each.Gain *
           (IsNear(startAfter(Made, Each.From), startAfter(Made, Each.To)) -
            IsNear(Groups[Each.From].Start, Groups[Each.To].Start));
  }

  /// For the ties that pass over the place that it leaves, or that it takes.
  int sideEffectsOf(const Move &Made) {
    const Group &Moved = Groups[Made.Moved];
    int Change = 0;
    ++Visit;
    for (unsigned Index : Moved.Ties)
      Seen[Index] = Visit;
    for (size_t Gap : {Moved.Position + 1, Made.Position})
      for (size_t At = Gap;
           At < Sequence.size() && startOf(At) < startOf(Gap) + Isa::Reach;
           ++At)
        for (unsigned Index : Groups[Sequence[At]].Ties)
          if (std::exchange(Seen[Index], Visit) != Visit)
            Change += changeOf(Made, Ties[Index]);
    return Change;
  }

  void tryMoving(unsigned Index) {
    const Group &Moved = Groups[Index];
    constexpr int MostTries = 12, Farthest = 3;
    Move Best{};
    int Most = INT_MIN;
    for (size_t Try = 0;
         Try < std::min<size_t>(2 * Moved.Ties.size(), MostTries); ++Try) {
      const uint64_t Random = mixed(Index, ++Draws);
      const Tie &Drawn = Ties[Moved.Ties[Random % Moved.Ties.size()]];
      const Group &Other = Groups[Drawn.From == Index ? Drawn.To : Drawn.From];
      const int Aside = int((Random >> 32) % (2 * Farthest)) - Farthest + 1;
      const Move Made{Index, unsigned(std::clamp<int>(Other.Position + Aside, 0,
                                                      Sequence.size()))};
      int Change = 0;
      for (unsigned Each : Moved.Ties)
        Change += changeOf(Made, Ties[Each]);
      if (Change > Most && Made.Position - Moved.Position > 1)
        Most = Change, Best = Made;
    }
    if (Most < 0 || Most + sideEffectsOf(Best) < 0)
      return;
    const size_t Old = Moved.Position, New = Best.Position;
    auto First = Sequence.begin();
    if (New > Old)
      std::rotate(First + Old, First + Old + 1, First + New);
    else
      std::rotate(First + New, First + Old, First + Old + 1);
    settle(std::min(Old, New), std::max(Old + 1, New));
  }

  const Program &Whole;
  std::vector<Group> Groups;
  std::vector<Tie> Ties;
  std::vector<unsigned> Sequence, Seen;
  unsigned Visit = 0, Draws = 0;
};

/// A move takes time with the length of the order, so a long one is cut up.
inline void orderFunctions(const Program &Whole) {
  constexpr size_t MostFunctions = 4000;
  if (!Whole.Processor->HasNearJump)
    return;
  const std::vector<Function *> All = Whole.common();
  for (ArrayRef<Function *> Rest = All; !Rest.empty();) {
    size_t Count = std::min(MostFunctions, Rest.size());
    while (Rest[Count - 1]->hasFnAttribute(Attached))
      ++Count;
    Order(Whole, Rest.take_front(Count)).improve();
    Rest = Rest.drop_front(Count);
  }
}

} // namespace compiler_opt::share
