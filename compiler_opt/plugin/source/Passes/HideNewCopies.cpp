// Hides each copy of an inline function that the stock build lacks, so that a
// shared library exports nothing new. The copy takes another name, because a
// linker would also hide the copies that other objects export. It follows
// keep-copies, which finds what the stock build has.
//
//   define linkonce_odr @tiny()
//     =>   define linkonce_odr hidden @tiny.llvm.0()
#include "Inline/Exports.h"
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void hideNewCopies(Module &M, ModuleAnalysisManager &,
                          PassContext &Context) {
  if (Context.When != Stage::Compile || !Context.Stock)
    return;
  if (!Triple(M.getTargetTriple()).isOSBinFormatELF())
    return;
  for (GlobalObject &Copy : M.global_objects()) {
    if (!isExportedIfKept(Copy) || Context.Stock->defines(Copy))
      continue;
    auto *F = dyn_cast<Function>(&Copy);
    const bool IsAddressUnseen =
        Copy.hasGlobalUnnamedAddr() || (F && !F->hasAddressTaken());
    if (!IsAddressUnseen || !Copy.hasComdat() ||
        Copy.getComdat()->getUsers().size() > 1)
      continue;
    // ThinLTO marks its hidden symbols in this way, so tools know the suffix.
    Copy.setName(Copy.getName() + ".llvm.0");
    Copy.setComdat(M.getOrInsertComdat(Copy.getName()));
    Copy.setVisibility(GlobalValue::HiddenVisibility);
  }
}

static NamedPass HideNewCopiesPass("hide-new-copies", Moment::AfterOptimizer,
                                   hideNewCopies);

} // namespace compiler_opt
