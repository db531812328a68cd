// Keeps each copy of an inline function or a template instance that the stock
// build has, even if inlining leaves no call of it. A shared library may export
// it, and another file may call it with no definition in sight.
//
//   define linkonce_odr @twice()   =>   define weak_odr @twice()
#include "Inline/Exports.h"
#include "Passes/Passes.h"

using namespace llvm;

namespace compiler_opt {

static void keepCopies(Module &M, ModuleAnalysisManager &,
                       PassContext &Context) {
  // A link knows which copies are needed, and keeps them by itself.
  if (Context.When != Stage::Compile ||
      none_of(M.global_values(), isOfferedIfKept))
    return;
  if (!Context.Stock)
    Context.Stock.emplace(M, Context.Builder, Context.Level, Context.When);
  for (GlobalValue &Global : M.global_values())
    if (Context.Stock->defines(Global) && isOfferedIfKept(Global))
      Global.setLinkage(
          GlobalValue::getWeakLinkage(Global.hasLinkOnceODRLinkage()));
}

static NamedPass KeepCopiesPass("keep-copies", Moment::BeforeOptimizer,
                                keepCopies);

} // namespace compiler_opt
