// The step `layout:SEED` gives some branches made-up weights. Weights steer the
// order of blocks and where values are spilled, so a search can try seeds until
// the jumps are short. A function with a real profile keeps its weights.
//
//   br %c, %a, %b   =>   br %c, %a, %b, !prof !{"branch_weights", 16, 2}
#include "Steps/Steps.h"
#include "llvm/IR/MDBuilder.h"

using namespace llvm;

namespace compiler_opt {

static void weighBranches(Function &F, StringRef Argument, StepContext) {
  const uint64_t Seed = seedIn(Argument);
  if (F.hasProfileData())
    return;
  uint64_t Index = 0, OneIn = 1 << Seed % 6;
  for (BasicBlock &Block : F) {
    Instruction *Branch = Block.getTerminator();
    if (!isa<BranchInst, SwitchInst>(Branch) ||
        Branch->getNumSuccessors() < 2 || mixed(Seed, Index++) % OneIn)
      continue;
    SmallVector<uint32_t> Weights;
    while (Weights.size() < Branch->getNumSuccessors())
      Weights.push_back(1 << mixed(mixed(Seed, Index), Weights.size()) % 6);
    Branch->setMetadata(LLVMContext::MD_prof,
                        MDBuilder(F.getContext()).createBranchWeights(Weights));
  }
}

static StepVerb LayoutVerb("layout", weighBranches);

} // namespace compiler_opt
