// Optimises a copy of a module with none of our passes.
#include "Inline/StockBuild.h"
#include "Support/Fail.h"
#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace compiler_opt {

struct Silence : DiagnosticHandler {
  bool handleDiagnostics(const DiagnosticInfo &) override { return true; }
};

static std::unique_ptr<Module> copyInto(LLVMContext &Context, const Module &M) {
  std::string Bitcode;
  raw_string_ostream Out(Bitcode);
  WriteBitcodeToFile(M, Out, /*ShouldPreserveUseListOrder=*/true);
  auto Copy = parseBitcodeFile({Bitcode, M.getModuleIdentifier()}, Context);
  if (!Copy)
    fail("cannot copy the module: %s", toString(Copy.takeError()).c_str());
  return std::move(*Copy);
}

static ModulePassManager stockPipeline(PassBuilder &Builder,
                                       OptimizationLevel Level, Stage When) {
  switch (When) {
  case Stage::Compile:
    return Builder.buildPerModuleDefaultPipeline(Level);
  case Stage::BeforeLink:
    return Builder.buildThinLTOPreLinkDefaultPipeline(Level);
  case Stage::ThinLink:
    return Builder.buildThinLTODefaultPipeline(Level, nullptr);
  case Stage::FullLink:
    return Builder.buildLTODefaultPipeline(Level, nullptr);
  }
  llvm_unreachable("no such stage");
}

static void optimizeAsStock(Module &M, const PassBuilder &Original,
                            OptimizationLevel Level, Stage When) {
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Cycles;
  ModuleAnalysisManager Modules;
  std::unique_ptr<PassBuilder> Builder = unsafe::builderLike(Original);
  // Once any pipeline has an advisor of a plugin's, LLVM 19 asks all for one.
  Modules.registerPass([] {
    return PluginInlineAdvisorAnalysis(
        [](Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
           InlineContext Context) -> InlineAdvisor * {
          return new DefaultInlineAdvisor(M, FAM, Params, Context);
        });
  });
  Builder->registerModuleAnalyses(Modules);
  Builder->registerCGSCCAnalyses(Cycles);
  Builder->registerFunctionAnalyses(Functions);
  Builder->registerLoopAnalyses(Loops);
  Builder->crossRegisterProxies(Loops, Functions, Cycles, Modules);
  stockPipeline(*Builder, Level, When).run(M, Modules);
}

StockBuild::StockBuild(const Module &M, const PassBuilder &Original,
                       OptimizationLevel Level, Stage When) {
  // In a context of its own, the copy shares no constant with the original,
  // and repeats none of its warnings.
  LLVMContext Context;
  Context.setDiagnosticHandler(std::make_unique<Silence>());
  std::unique_ptr<Module> Copy = copyInto(Context, M);
  optimizeAsStock(*Copy, Original, Level, When);
  for (const GlobalValue &Global : Copy->global_values())
    if (!Global.isDeclarationForLinker())
      Defined.insert(Global.getName());
  for (const Function &F : *Copy)
    for (const Instruction &I : instructions(F))
      if (const Function *Callee = calleeInOtherSection(I))
        Called[namedSection(F)].insert(Callee->getName());
}

} // namespace compiler_opt
