// Lets `opt` and `llc` run one pass or step, with no policy. Load the library
// advisor-*.so itself:
//
//   opt -load-pass-plugin=LIBRARY -passes=compiler-opt-outline-calls in.ll |
//     llc -load-pass-plugin=LIBRARY
#include "Passes/Passes.h"
#include "Steps/Steps.h"
#include "Support/PassPlugin.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace compiler_opt {

static bool addByName(StringRef Name, ModulePassManager &Passes,
                      PassContext &Context) {
  if (!Name.consume_front("compiler-opt-"))
    return false;
  const NamedPass *Found = NamedPass::find(Name);
  if (!Found && !(Name.consume_front("step<") && Name.consume_back(">")))
    return false;
  Passes.addPass(FunctionAsPass([Found, Step = Name.str(),
                                 &Context](Module &M,
                                           ModuleAnalysisManager &Analyses) {
    if (Found)
      Found->Run(M, Analyses, Context);
    else
      for (Function &F : M)
        if (takesSteps(F))
          applySteps(F, Step, Context.Builder, functionAnalyses(M, Analyses));
    return PreservedAnalyses::none();
  }));
  return true;
}

static void registerNames(PassBuilder &Builder) {
  auto Context = std::make_shared<PassContext>(
      PassContext{Builder, OptimizationLevel::Oz, Stage::Compile});
  Builder.registerPipelineParsingCallback(
      [Context](StringRef Name, ModulePassManager &Passes,
                ArrayRef<PassBuilder::PipelineElement>) {
        return addByName(Name, Passes, *Context);
      });
}

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  PassPluginLibraryInfo Info{LLVM_PLUGIN_API_VERSION, "compiler_opt",
                             LLVM_VERSION_STRING, registerNames};
#if HAS_CODEGEN_HOOKS
  Info.PreCodeGenCallback = [](Module &M, TargetMachine &, CodeGenFileType,
                               raw_pwrite_stream &) {
    prepareCodeGenerator(M);
    return false;
  };
#endif
  return Info;
}

} // namespace compiler_opt
