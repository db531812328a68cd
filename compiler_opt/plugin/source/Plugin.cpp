// Applies a policy and its tuning to a compile or a link, in this order:
//
//   1. before the optimiser, `prepare`;
//   2. in the optimiser, Inline/Advisor.cpp;
//   3. after it, `finish`: the tuning's passes, and then each function's steps;
//   4. last, and at every level of optimisation, `protect`;
//   5. in the code generator, whatever those have marked functions for.
#include "Inline/Limits.h"
#include "Pipeline.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/Passes/PassBuilder.h"

#include <fcntl.h>

using namespace llvm;

namespace compiler_opt {
namespace {

/// clang gives this flag to the modules that it compiles for LTO.
void noteStage(Pipeline &P, const Module &M) {
  if (!P.isLinking() && M.getModuleFlag("EnableSplitLTOUnit"))
    P.Context.When = Stage::BeforeLink;
}

void prepare(Pipeline &P, Module &M, ModuleAnalysisManager &Analyses) {
  const Model &Policy = P.Policy;
  PassContext &Context = P.Context;
  noteStage(P, M);
  // A sampled compile is only measured, and debug info is not counted.
  if (Policy.Samples)
    StripDebugInfo(M);
  if ((Policy.mayChangeInlining(Context.When, M) ||
       is_contained(Policy.Passes, "for-size")) &&
      needsStockBuild(M, Context.When)) {
    Context.Stock.emplace(M, Context.Builder, Context.Level, Context.When);
    runPasses({"keep-copies"}, Moment::BeforeOptimizer, M, Analyses, Context);
  }
  if (!Policy.Passes.empty())
    Policy.Left.mark(M);
  if (is_contained(Policy.Passes, "for-size")) {
    Policy.Hot.mark(M, /*WithBlocks=*/false);
    Policy.FramesKept.mark(M);
  }
  runPasses(Policy.Passes, Moment::BeforeOptimizer, M, Analyses, Context);
}

/// Keeps the name of the function at hand in a file, in case it kills LLVM.
Observer progressIn(const std::string &Path) {
  int File = open(Path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  return [File](StringRef Function) {
    std::string Line = Function.str() + "\n";
    if (pwrite(File, Line.data(), Line.size(), 0) < 0)
      fail("cannot record a trial's progress: %s", strerror(errno));
  };
}

void markSpeed(Pipeline &P, Module &M, ModuleAnalysisManager &Analyses) {
  // A shard has the marks of the whole module that it came from.
  if (std::exchange(P.HasMarkedSpeed, true) || !P.Policy.Variants.empty())
    return;
  P.Policy.Hot.mark(M, /*WithBlocks=*/true);
  if (P.Policy.EstimatesSpeed)
    runPasses({"estimate-calls"}, Moment::AfterOptimizer, M, Analyses,
              P.Context);
}

void finish(Pipeline &P, Module &M, ModuleAnalysisManager &Analyses) {
  const Model &Policy = P.Policy;
  PassBuilder &Builder = P.Context.Builder;
  Policy.Left.mark(M);
  Policy.FramesKept.mark(M);
  Policy.Unshared.mark(M);
  markSpeed(P, M, Analyses);
  for (Function &F : M)
    if (!Policy.Unshared.empty() && !F.isDeclaration() &&
        !F.hasFnAttribute(IsUnshared))
      F.addFnAttr(IsLinked);
  runPasses(Policy.Passes, Moment::AfterOptimizer, M, Analyses, P.Context);

  FunctionAnalysisManager &OfFunctions = functionAnalyses(M, Analyses);
  Observer OnFunction;
  const bool WasSkipping = std::exchange(P.IsSkipping, false);
  Policy.Chooser.apply(M, Builder, OfFunctions);
  if (Policy.Lists != Listing::None)
    listFunctions(M, P.Stem + ".listing", Policy.Lists == Listing::WithShards);
  if (!Policy.Variants.empty()) {
    OnFunction = progressIn(P.Stem + ".progress");
    tryVariants(M, Policy.Variants, OnFunction, Builder, OfFunctions);
  } else {
    for (Function &F : M)
      if (const auto *Steps = Policy.Steps.find(F))
        applySteps(F, *Steps, Builder, OfFunctions);
  }
  P.IsSkipping = WasSkipping;

  adviseRegisters(M, Policy.Registers, P.Stem);
  prepareCodeGenerator(M);
  if (OnFunction)
    watchCodeGenerator(M, OnFunction);
}

void protect(Pipeline &P, Module &M, ModuleAnalysisManager &Analyses) {
  noteStage(P, M);
  if (P.Context.When != Stage::BeforeLink && !P.Policy.Protections.empty()) {
    P.Policy.Left.mark(M);
    if (is_contained(P.Policy.Protections, "protect-from-outliner"))
      markSpeed(P, M, Analyses);
    runPasses(P.Policy.Protections, Moment::AfterOptimizer, M, Analyses,
              P.Context);
  }
  if (P.Context.Stock)
    runPasses({"hide-new-copies"}, Moment::AfterOptimizer, M, Analyses,
              P.Context);
}

void reuse(Pipeline &P, Module &M, ModuleAnalysisManager &Analyses) {
  const std::string Path = P.Stem + ".optimized";
  if (P.Policy.Optimized == Reuse::Save)
    return saveOptimized(M, Path);
  Analyses.invalidate(M, PreservedAnalyses::none());
  loadOptimized(M, Path);
  P.IsSkipping = false;
}

/// Called at each extension point that may be a pipeline's first.
void start(Pipeline &P, ModulePassManager &Passes, OptimizationLevel Level,
           Stage When) {
  if (std::exchange(P.HasStarted, true))
    return;
  P.Context.When = When;
  P.Context.Level = Level;
  const Model &Policy = P.Policy;
  const bool ReachesSpeedCode =
      Policy.NotesInlining || is_contained(Policy.Passes, "for-size");
  const bool IsForSize = Level.isOptimizingForSize() ||
                         (Level != OptimizationLevel::O0 && ReachesSpeedCode);
  const bool HasWork = Policy.advises() || Policy.finishes();
  // A shard is optimised already, and so is a saved module.
  P.IsSkipping = !Policy.Variants.empty() || Policy.Optimized == Reuse::Load;
  if (P.IsSkipping) {
    P.Context.Builder.getPassInstrumentationCallbacks()
        ->registerShouldRunOptionalPassCallback(
            [&P](StringRef, Any) { return !P.IsSkipping; });
  } else if (!(P.isLinking() || IsForSize) || !HasWork) {
    return;
  }
  P.IsActive = true;
  installAdvisor(P);
  if (!P.IsSkipping)
    Passes.addPass(
        FunctionAsPass([&P](Module &M, ModuleAnalysisManager &Analyses) {
          prepare(P, M, Analyses);
          return PreservedAnalyses::none();
        }));
}

void addEnding(Pipeline &P, ModulePassManager &Passes) {
  const bool Finishes = P.IsActive && P.Policy.finishes();
  Passes.addPass(
      FunctionAsPass([&P, Finishes, Number = ++P.Ends](
                         Module &M, ModuleAnalysisManager &Analyses) {
        const bool IsTime = Finishes && Number == P.Ends && !P.IsBeforeLink;
        if (Number == P.Ends && P.Policy.Optimized != Reuse::None)
          reuse(P, M, Analyses);
        if (IsTime)
          finish(P, M, Analyses);
        protect(P, M, Analyses);
        // With nothing to do, the plugin must not so much as drop an analysis.
        return IsTime && P.Policy.changesFunctions() ? PreservedAnalyses::none()
                                                     : PreservedAnalyses::all();
      }));
}

} // namespace

/// Loader.cpp calls these two.
extern "C" void registerPolicy(PassBuilder &Builder, const char *Stem) {
  auto P = std::make_shared<Pipeline>(
      Pipeline{Stem,
               Model(Reader(Stem + std::string(".model"))),
               {Builder, OptimizationLevel::O0, Stage::Compile}});
  Builder.registerAnalysisRegistrationCallback(
      [P](ModuleAnalysisManager &Analyses) { P->Analyses = &Analyses; });
  auto Starter = [P](Stage When) {
    return [=](ModulePassManager &Passes, OptimizationLevel Level, auto...) {
      start(*P, Passes, Level, When);
    };
  };
  Builder.registerPipelineStartEPCallback(Starter(Stage::Compile));
  // A ThinLTO back end has no pipeline start.
  Builder.registerPipelineEarlySimplificationEPCallback(
      Starter(Stage::ThinLink));
  Builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      Starter(Stage::FullLink));
  auto End = [P](ModulePassManager &Passes, OptimizationLevel, auto...) {
    addEnding(*P, Passes);
  };
  Builder.registerOptimizerLastEPCallback(End);
  Builder.registerFullLinkTimeOptimizationLastEPCallback(End);
}

extern "C" void hookWasmLink(const char *Stem) {
  unsafe::hookWasmMachines(
      [=](PassBuilder &Builder) { registerPolicy(Builder, Stem); });
}

} // namespace compiler_opt
