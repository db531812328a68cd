// lld folds equal sections even where a script places them with KEEP, unless
// the object says that their addresses matter. It says so of all that has a
// use, so this gives one to everything in a named section.
//
//   @crc = constant i32 -1, section ".header"
//     =>   and @llvm.compiler.used = [ptr @crc]
#include "Passes/Passes.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace compiler_opt {

static void protectFromFolding(Module &M, ModuleAnalysisManager &,
                               PassContext &) {
  std::vector<GlobalValue *> Placed;
  for (GlobalObject &Global : M.global_objects())
    if (!Global.isDeclarationForLinker() && !namedSection(Global).empty() &&
        !Global.getName().starts_with("llvm.") &&
        Global.getSection() != "llvm.metadata") {
      Global.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
      Placed.push_back(&Global);
    }
  if (!Placed.empty())
    appendToCompilerUsed(M, Placed);
}

static NamedPass ProtectFromFoldingPass("protect-from-folding",
                                        Moment::AfterOptimizer,
                                        protectFromFolding);

} // namespace compiler_opt
