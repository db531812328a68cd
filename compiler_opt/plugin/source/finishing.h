// The passes that the plugin adds around the optimiser.
#pragma once

#include "inlining_limits.h"
#include "protections.h"
#include "sweeping.h"

#include <fcntl.h>

namespace {

/// What one optimisation pipeline knows. Its callbacks own it.
struct Pipeline {
  std::string Stem;
  Model Policy;
  llvm::PassBuilder &Builder;
  llvm::ModuleAnalysisManager *Analyses = nullptr;
  bool HasStarted = false;
  bool IsActive = false;
  Stage First = Stage::Compile;
  /// Whether its level leaves open which functions are built for size.
  bool GoesByAttributes = false;
  /// Known once the inliner has run.
  bool IsBeforeLink = false;
  /// A link may run two pipelines in turn. Only the last one's end counts.
  unsigned Ends = 0;
  bool IsInSteps = false;
  std::optional<StockBuild> Stock;

  bool isLinking() const { return First >= Stage::ThinLink; }

  /// clang gives this flag to the modules that it compiles for LTO.
  Stage stageOf(const llvm::Module &M) const {
    return !isLinking() && M.getModuleFlag("EnableSplitLTOUnit")
               ? Stage::BeforeLink
               : First;
  }
};

/// Runs before the optimiser.
struct Prepare : llvm::PassInfoMixin<Prepare> {
  Prepare(Pipeline &P, llvm::OptimizationLevel Level) : P(P), Level(Level) {}

  llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &) {
    const Model &Policy = P.Policy;
    // A sampled compile is only measured, and debug info is not counted.
    if (Policy.Samples)
      llvm::StripDebugInfo(M);
    const Stage When = P.stageOf(M);
    if ((Policy.mayChangeInlining(When) ||
         llvm::is_contained(Policy.Sweeps, "for-size")) &&
        needsStockBuild(M, When)) {
      P.Stock.emplace(M, P.Builder, Level, When);
      if (When == Stage::Compile)
        keepCopies(M, *P.Stock);
    }
    if (!Policy.Sweeps.empty())
      Policy.Left.mark(M);
    for (const std::string &Action : Policy.Sweeps)
      sweepEarly(M, Action);
    return llvm::PreservedAnalyses::none();
  }

  Pipeline &P;
  llvm::OptimizationLevel Level;
};

/// Runs last, at every level.
struct Protect : llvm::PassInfoMixin<Protect> {
  explicit Protect(const Pipeline &P) : P(P) {}

  static bool isRequired() { return true; }

  llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &) {
    const Stage When = P.stageOf(M);
    if (When != Stage::BeforeLink)
      protect(M, P.Policy);
    if (When == Stage::Compile && P.Stock)
      hideNewCopies(M, *P.Stock);
    return llvm::PreservedAnalyses::all();
  }

  const Pipeline &P;
};

/// Runs just before code generation.
struct Finish : llvm::PassInfoMixin<Finish> {
  explicit Finish(Pipeline &P) : P(P), Number(++P.Ends) {}

  static bool isRequired() { return true; }

  llvm::PreservedAnalyses run(llvm::Module &M,
                              llvm::ModuleAnalysisManager &Analyses) {
    using namespace llvm;
    const Model &Policy = P.Policy;
    if (Number != P.Ends || P.IsBeforeLink)
      return PreservedAnalyses::all();
    Policy.Left.mark(M);
    for (const std::string &Action : Policy.Sweeps)
      sweepLate(M, Action, P.isLinking(), P.Builder, Analyses);
    auto &OfFunctions =
        Analyses.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
    P.IsInSteps = true;
    Policy.Chooser.apply(M, P.Builder, OfFunctions);
    if (Policy.Outlines != Outlining::None)
      writeOutline(M, P.Stem + ".outline",
                   Policy.Outlines == Outlining::WithShards);
    if (!Policy.Variants.empty()) {
      Observer OnFunction = progressIn(P.Stem + ".progress");
      tryVariants(M, Policy.Variants, OnFunction, P.Builder, OfFunctions);
      hookPasses(M, OnFunction);
    } else if (!Policy.Steps.empty() || !Policy.Chooser.empty()) {
      for (Function &F : M)
        if (const auto *Steps = Policy.Steps.find(F))
          applySteps(F, *Steps, P.Builder, OfFunctions);
      hookPasses(M, nullptr);
    }
    P.IsInSteps = false;
    adviseRegisters(M, Policy.Registers, P.Stem);
    bool IsIdle = Policy.Sweeps.empty() && !Policy.changesFunctions();
    return IsIdle ? PreservedAnalyses::all() : PreservedAnalyses::none();
  }

  /// Keeps the name of the function at hand in a file, in case it kills LLVM.
  static Observer progressIn(const std::string &Path) {
    int File = open(Path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return [File](llvm::StringRef Function) {
      std::string Line = Function.str() + "\n";
      if (pwrite(File, Line.data(), Line.size(), 0) < 0)
        fail("cannot record a trial's progress: %s", strerror(errno));
    };
  }

  Pipeline &P;
  unsigned Number;
};

} // namespace
