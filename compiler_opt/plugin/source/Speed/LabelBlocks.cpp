// Has our outliners put a symbol at each block, which names the block's
// checksum. A search then learns from a run which blocks are cold.
//
//   .LBB0_2: add ...   =>   .LBB0_2: compiler_opt.block.3fa21c.7: add ...
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void labelBlocks(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (isPlainCode(F))
      F.addFnAttr(LabelsBlocks);
}

static NamedPass LabelBlocksPass("label-blocks", Moment::AfterOptimizer,
                                 labelBlocks);

} // namespace compiler_opt
