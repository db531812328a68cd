// Chooses the repeats to share, best first, and where each piece is to lie.
// Every price is in bytes of the linked program.
#pragma once

#include "Share/Repeats.h"
#include "Speed/Prices.h"

#include <cmath>
#include <queue>

namespace compiler_opt::share {

/// How a piece gets back to the code that follows its place.
enum class Way : uint8_t {
  Returns,
  ReturnsByOtherLink,
  /// It ends in a call, and jumps there, so that the callee returns for it.
  Jumps,
  /// It makes calls, and saves the link register in a frame for them.
  HasFrame,
  /// It never does, since it ends as its function did.
  Tail,
};

/// `Home`'s table of handlers must then still list the call, or an exception
/// ends the program there. LLVM lists it only if the piece can unwind.
inline bool passesException(Way Kind, const MachineInstr &Last,
                            const Function &Home) {
  auto CannotThrow = [](const MachineOperand &Operand) {
    auto *Callee =
        Operand.isGlobal() ? dyn_cast<Function>(Operand.getGlobal()) : nullptr;
    return Callee && Callee->doesNotThrow();
  };
  return Kind == Way::Jumps && Home.hasPersonalityFn() &&
         none_of(Last.operands(), CannotThrow);
}

struct Piece {
  Way Kind;
  unsigned Length;
  /// The first item of each place that will use it.
  std::vector<unsigned> Sites;
  /// It lies before this function. Null is anywhere.
  Function *Before = nullptr;
  /// Whether that is the function to which it jumps at its end.
  bool IsAttached = false;
  int Bytes = 0;
};

class Planner {
public:
  Planner(const Program &Whole, Text &Code, const Prices &OfSpeed)
      : Whole(Whole), Processor(*Whole.Processor), OfSpeed(OfSpeed), Code(Code),
        Items(Code.Items), Found(Items), IsTaken(Items.size()) {
    for (const Text::Member &Each :
         ArrayRef(Code.Functions).take_front(Code.NumCommon))
      if (!hasAttachedBefore(*Each.F))
        Gaps.push_back(&Each);
  }

  /// A repeat's gain only falls as others are taken, so it is priced again only
  /// when it comes to the top.
  std::vector<Piece> run() {
    std::priority_queue<std::pair<float, unsigned>> Waiting;
    for (auto [Index, Each] : enumerate(Found.All))
      if (Plan Best = bestPlan(Each); Best.Gain > 0)
        Waiting.push({Best.Rank, Index});
    while (!Waiting.empty()) {
      const unsigned Index = Waiting.top().second;
      Waiting.pop();
      Plan Best = bestPlan(Found.All[Index]);
      if (Best.Gain <= 0)
        continue;
      if (Waiting.empty() || Best.Rank >= Waiting.top().first)
        take(Best);
      Waiting.push({Best.Rank, Index});
    }
    return std::move(Taken);
  }

private:
  struct Site {
    unsigned Start;
    /// `Address` is known only in the common section.
    int Worth, Address;
  };
  static constexpr int Unknown = INT_MAX / 2;

  struct Plan {
    int Gain = 0;
    float Rank = 0;
    SmallVector<Piece, 1> Pieces;
  };

  /// What is the same at all the places of a repeat.
  struct Run {
    unsigned Length, Calls = 0;
    int Bytes = 0;
    Registers Named = 0, Written = 0;
    const Item *Last;
  };

  Plan bestPlan(const Repeats::Repeat &Repeat) {
    ArrayRef<unsigned> Places = Found.placesOf(Repeat);
    Run Same{Repeat.Length};
    for (const Item &Each : Items.slice(Places.front(), Repeat.Length)) {
      Same.Calls += Each.Is == Role::Call, Same.Bytes += Each.Bytes;
      Same.Named |= Each.Named, Same.Written |= Each.Written;
      Same.Last = &Each;
    }
    Plan Best;
    if (Same.Bytes <= Isa::NearBytes)
      return Best;
    auto Try = [&](Way Kind) {
      if (Plan Next = planOf(Same, Kind, Places); Next.Gain > Best.Gain)
        Best = std::move(Next);
    };
    if (Same.Last->Is == Role::Exit) {
      Try(Way::Tail);
    } else if (!Same.Calls) {
      Try(Way::Returns);
      if (Processor.OtherLink)
        Try(Way::ReturnsByOtherLink);
    } else {
      if (Same.Calls == 1 && Same.Last->Is == Role::Call)
        Try(Way::Jumps);
      if (!Best.Gain && Processor.canFrame(Same.Written))
        Try(Way::HasFrame);
    }
    size_t Sites = 0;
    for (const Piece &Each : Best.Pieces)
      Sites += Each.Sites.size();
    // A repeat that gains much for the code that it uses up goes first.
    const float Covered = Sites * Same.Bytes + 1;
    Best.Rank = Best.Gain / std::sqrt(Covered * std::sqrt(Covered));
    return Best;
  }

  /// The register that a site overwrites to reach its piece.
  Registers linkFor(Way Kind) const {
    if (Kind == Way::Tail)
      return Processor.HasFarJump ? 0 : Processor.Link;
    return Kind == Way::ReturnsByOtherLink ? Processor.OtherLink
                                           : Processor.Link;
  }

  bool hasNearForm(Way Kind) const {
    return Kind == Way::Tail
               ? Processor.HasNearJump
               : Processor.HasNearCall && Kind != Way::ReturnsByOtherLink;
  }

  std::vector<Site> usableSites(const Run &Same, Way Kind,
                                ArrayRef<unsigned> Places) const {
    std::vector<Site> Sites;
    const Registers Link = linkFor(Kind);
    if (Kind != Way::Tail && Same.Named & Link)
      return Sites;
    for (unsigned Start : Places) {
      const Text::Member &Home = Code.Functions[Items[Start].Home];
      // A linker puts nothing between two functions of one section.
      const bool IsDirect =
          Home.IsCommon && Kind != Way::Jumps && !Processor.JumpTakesScratch;
      if (Items[Start].LiveBefore &
              (Link | (IsDirect ? 0 : Processor.Scratch)) ||
          IsTaken[Start])
        continue;
      // An exception, or a profiler, would find no way back from a piece.
      const bool HoldsCalls =
          Kind == Way::HasFrame || (Kind == Way::Tail && Same.Calls);
      if ((HoldsCalls && Home.F->needsUnwindTableEntry()) ||
          (Kind == Way::HasFrame && !Home.F->hasFnAttribute(MayDeepen)))
        continue;
      int Worth = 0;
      bool IsUsable = true;
      for (unsigned At = Start; IsUsable && At < Start + Same.Length; ++At) {
        Worth += Items[At].Worth;
        IsUsable = !IsTaken[At] &&
                   !(Kind == Way::HasFrame && Items[At].NeedsStack) &&
                   !(Kind == Way::Tail &&
                     Items[At].First->getFlag(MachineInstr::FrameSetup));
      }
      if (IsUsable)
        Sites.push_back({Start, Worth, Home.IsCommon ? 0 : Unknown});
    }
    sort(Sites, [](Site &A, Site &B) { return A.Start < B.Start; });
    unsigned Free = 0;
    erase_if(Sites, [&](const Site &Each) {
      return Each.Start < Free || (Free = Each.Start + Same.Length, false);
    });
    if (hasNearForm(Kind))
      for (Site &Each : Sites)
        Each.Address = Each.Address ? Unknown : Code.Offsets.of(Each.Start);
    return Sites;
  }

  /// What a piece adds to each run of one of its sites.
  static int addedInstructions(Way Kind) {
    return Kind == Way::HasFrame                     ? 4
           : Kind == Way::Jumps || Kind == Way::Tail ? 1
                                                     : 2;
  }

  /// `IsFree` leaves out the price of speed.
  int gainAt(const Site &Each, Way Kind, int Address,
             bool IsFree = false) const {
    const bool IsNear = hasNearForm(Kind) && Address != Unknown &&
                        std::abs(Each.Address - Address) < Isa::Reach;
    return Each.Worth - (IsNear ? Isa::NearBytes : Processor.CallBytes) -
           (IsFree ? 0
                   : OfSpeed.of(*Items[Each.Start].First->getParent(),
                                addedInstructions(Kind)));
  }

  Plan planOf(const Run &Same, Way Kind, ArrayRef<unsigned> Places) {
    const std::vector<Site> Sites = usableSites(Same, Kind, Places);
    if (Sites.size() < 2)
      return {};
    const MachineInstr &Last = *Same.Last->Last;
    int Bytes = Same.Bytes;
    if (any_of(Sites, [&](const Site &Each) {
          const Function &Home = *Code.Functions[Items[Each.Start].Home].F;
          return needsUnwindEntry(Home) || passesException(Kind, Last, Home);
        }))
      Bytes += Processor.UnwindBytes;
    Plan Best;
    if (Kind == Way::Jumps || (Kind == Way::Tail && Last.isCall())) {
      Bytes -= Same.Last->Bytes;
      if (Function *Target = Whole.movableTarget(Last);
          Target && Same.Length > 1)
        Best =
            attachedPlan({Kind, Same.Length, {}, Target, true, Bytes}, Sites);
      std::optional<unsigned> Jump =
          Kind == Way::Tail ? Same.Last->Bytes : Processor.farJumpBytes(Last);
      if (!Jump)
        return Best;
      Bytes += *Jump;
    } else if (Kind != Way::Tail) {
      Bytes +=
          Kind == Way::HasFrame ? Processor.FrameBytes : Processor.ReturnBytes;
    }
    Plan Free = freePlan({Kind, Same.Length, {}, nullptr, false, Bytes}, Sites);
    return Free.Gain > Best.Gain ? Free : Best;
  }

  /// On Arm, the linker joins the entries of neighbours that cannot unwind.
  bool needsUnwindEntry(const Function &F) const {
    return Processor.Link == bit(14) ? F.needsUnwindTableEntry()
                                     : F.hasUWTable();
  }

  /// The first piece before a function runs straight on into it.
  Plan attachedPlan(Piece Made, ArrayRef<Site> Sites) {
    const bool RunsOn = !hasPieceBefore(*Made.Before);
    if (!RunsOn)
      Made.Bytes +=
          Processor.HasNearJump ? Isa::NearBytes : Processor.CallBytes;
    if (!Processor.HasFarJump &&
        attachedBytes(*Made.Before) + mostBytes(Made) > Isa::Reach)
      return {};
    const Text::Member &Target = *Code.memberFor(Made.Before);
    Plan Whole{-Made.Bytes};
    for (const Site &Each : Sites)
      if (int Gain = gainAt(Each, Made.Kind,
                            Target.IsCommon ? Code.addressOf(Target) : Unknown,
                            RunsOn);
          Gain > 0)
        Whole.Gain += Gain, Made.Sites.push_back(Each.Start);
    Whole.Pieces.push_back(std::move(Made));
    return Whole;
  }

  bool hasPieceBefore(Function &F) const {
    return Extended.contains(&F) || hasAttachedBefore(F);
  }

  /// With its jump, and the padding around a pool of its own.
  static int mostBytes(const Piece &Each) { return Each.Bytes + 8; }

  /// Of all the pieces that lead to the same function as this one does.
  int &attachedBytes(Function &F) {
    Function *Last = &F;
    while (Last->hasFnAttribute(Attached))
      Last = &following(*Last);
    auto [Entry, IsNew] = AttachedBytes.try_emplace(Last);
    for (Function *Each = &firstAttachedTo(*Last); IsNew && Each != Last;
         Each = &following(*Each)) {
      Entry->second += 4;
      for (const MachineInstr &I : Whole.codeOf(*Each).front())
        Entry->second +=
            Processor.bytesOf(I) + (Processor.literalOf(I) ? 4 : 0);
    }
    return Entry->second;
  }

  /// A crowd of sites may pay for a copy of its own, within a short call.
  Plan freePlan(const Piece &Model, ArrayRef<Site> Sites) const {
    // Later changes will push some of the sites out of reach.
    constexpr int Margin = 4;
    Plan Made;
    std::vector<int> Addresses;
    auto AddCopy = [&](const Text::Member *Gap) {
      Made.Pieces.push_back(Model);
      Made.Pieces.back().Before = Gap ? Gap->F : nullptr;
      Addresses.push_back(Gap ? Code.addressOf(*Gap) : Unknown);
      Made.Gain -= Model.Bytes;
    };
    const Text::Member *Fullest = nullptr;
    size_t Most = 0;
    for (size_t From = 0; hasNearForm(Model.Kind) && From < Sites.size();
         ++From) {
      const Text::Member *Gap = lastGapNear(Sites[From].Address);
      if (!Gap)
        continue;
      const int Limit = Code.addressOf(*Gap) + Isa::Reach;
      size_t Count = partition_point(Sites.drop_front(From),
                                     [&](const Site &Each) {
                                       return Each.Address < Limit;
                                     }) -
                     &Sites[From];
      // The middle of the crowd leaves room for later changes on both sides.
      if (Count)
        Gap =
            gapAmong(Sites[From].Address, Sites[From + Count - 1].Address, Gap);
      if (int(Count * (Processor.CallBytes - Isa::NearBytes)) >
          Model.Bytes + Margin)
        AddCopy(Gap), From += Count - 1;
      else if (Count > Most)
        Most = Count, Fullest = Gap;
    }
    if (Made.Pieces.empty())
      AddCopy(Fullest);
    size_t Nearest = 0;
    for (const Site &Each : Sites) {
      while (Nearest + 1 < Addresses.size() &&
             std::abs(Addresses[Nearest + 1] - Each.Address) <=
                 std::abs(Addresses[Nearest] - Each.Address))
        ++Nearest;
      if (int Gain = gainAt(Each, Model.Kind, Addresses[Nearest]); Gain > 0)
        Made.Gain += Gain, Made.Pieces[Nearest].Sites.push_back(Each.Start);
    }
    return Made;
  }

  const Text::Member *lastGapBefore(int Address) const {
    auto After = partition_point(Gaps, [&](const Text::Member *Each) {
      return Code.addressOf(*Each) < Address;
    });
    return After == Gaps.begin() ? nullptr : After[-1];
  }

  const Text::Member *lastGapNear(int Address) const {
    const Text::Member *Gap = lastGapBefore(Address + Isa::Reach);
    return Gap && Code.addressOf(*Gap) > Address - Isa::Reach ? Gap : nullptr;
  }

  const Text::Member *gapAmong(int First, int Last,
                               const Text::Member *Otherwise) const {
    const Text::Member *Gap = lastGapBefore((First + Last) / 2 + 64);
    return Gap && Last - Code.addressOf(*Gap) <
                       Code.addressOf(*Otherwise) - First
               ? Gap
               : Otherwise;
  }

  void take(Plan &Chosen) {
    for (Piece &Each : Chosen.Pieces) {
      if (Each.Sites.empty())
        continue;
      const Text::Member *Next = Code.memberFor(Each.Before);
      const int Address =
          Next && Next->IsCommon ? Code.addressOf(*Next) : Unknown;
      for (unsigned Start : Each.Sites) {
        Site Own{Start, 0, Code.Offsets.of(Start)};
        for (unsigned At = Start; At < Start + Each.Length; ++At)
          IsTaken[At] = true, Own.Worth += Items[At].Worth;
        Code.Offsets.grow(Start,
                          -gainAt(Own, Each.Kind, Address, /*IsFree=*/true));
      }
      if (Next)
        Code.Offsets.grow(Next->Begin - 1, Each.Bytes);
      if (Each.IsAttached)
        Extended.insert(Each.Before);
      if (Each.IsAttached && !Processor.HasFarJump)
        attachedBytes(*Each.Before) += mostBytes(Each);
      Taken.push_back(std::move(Each));
    }
  }

  const Program &Whole;
  const Isa &Processor;
  const Prices &OfSpeed;
  Text &Code;
  ArrayRef<Item> Items;
  Repeats Found;
  std::vector<bool> IsTaken;
  /// The functions of the common section that a piece may lie before.
  std::vector<const Text::Member *> Gaps;
  DenseSet<const Function *> Extended;
  DenseMap<const Function *, int> AttachedBytes;
  std::vector<Piece> Taken;
};

} // namespace compiler_opt::share
