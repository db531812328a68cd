// The last changes, once every function has its place and its size.
#pragma once

#include "Share/Pools.h"

namespace compiler_opt::share {

/// Drops the jump at the end of a piece, if its target comes next.
inline void dropJumpsToNext(const Program &Whole) {
  for (Function &F : Whole.M) {
    if (!F.hasFnAttribute(Attached))
      continue;
    MachineBasicBlock &Body = Whole.codeOf(F).back();
    Function &Next = following(F);
    if (Body.size() < 2 || !Body.back().isReturn() ||
        Whole.movableTarget(Body.back()) != &Next)
      continue;
    MachineBasicBlock &Entry = Whole.codeOf(Next).front();
    auto First =
        find_if(Entry, [](MachineInstr &I) { return !I.isMetaInstruction(); });
    // To a reader of the code, a function that ends in a call never returns.
    auto Before = find_if(drop_begin(reverse(Body)), isListed);
    if (First != Entry.end() && Whole.Processor->mayFollow(*First) &&
        !Before->isCall())
      Body.back().eraseFromParent();
  }
}

/// Thumb-1 reaches a tail by a call, since its jump is short. This puts in the
/// jump where that is sure to be enough.
inline void shortenJumpsToTails(const Program &Whole) {
  DenseMap<const Function *, int> Starts;
  std::vector<std::pair<MachineInstr *, int>> Calls;
  int Address = 0;
  for (Function *F : Whole.common()) {
    MachineFunction &MF = Whole.codeOf(*F);
    Starts[F] = Address += mostPaddingBefore(MF);
    const bool CanShrink = !hasAlignedParts(MF);
    for (MachineBasicBlock &Block : MF) {
      Address += mostPadding(Block.getAlignment());
      for (MachineInstr &I : Block) {
        const Function *Target = Whole.movableTarget(I);
        if (CanShrink && Target && Target->hasFnAttribute(IsTail) &&
            !I.isReturn())
          Calls.push_back({&I, Address});
        Address += mostBytesOf(I);
      }
    }
  }
  for (auto [Call, From] : Calls) {
    auto To = Starts.find(Whole.movableTarget(*Call));
    if (To == Starts.end() || std::abs(To->second - From) >= Isa::Reach)
      continue;
    Whole.Processor->addJump(*Call->getParent(), Call, Call->getDebugLoc(),
                             Whole.Processor->targetOf(*Call));
    Call->eraseFromParent();
  }
}

} // namespace compiler_opt::share
