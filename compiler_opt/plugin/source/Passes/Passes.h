// Passes register themselves by name, so a new one needs no edit elsewhere. A
// tuning's flag names one through recipe/catalogue.toml, and `opt` runs one as
// -passes=compiler-opt-NAME.
#pragma once

#include "Inline/StockBuild.h"
#include "llvm/IR/PassManager.h"

namespace compiler_opt {

/// What the passes of one pipeline share.
struct PassContext {
  llvm::PassBuilder &Builder;
  llvm::OptimizationLevel Level;
  Stage When;
  /// It is made only for a module that needs it.
  std::optional<StockBuild> Stock;
};

enum class Moment { BeforeOptimizer, AfterOptimizer };

/// Define one as a static object.
struct NamedPass {
  using Body = void(llvm::Module &, llvm::ModuleAnalysisManager &,
                    PassContext &);

  NamedPass(llvm::StringRef Name, Moment When, Body *Run);

  /// Null if there is none.
  static const NamedPass *find(llvm::StringRef Name);

  Moment When;
  Body *Run;
};

/// Runs those of `Names` whose moment this is. An unknown name is an error.
void runPasses(llvm::ArrayRef<std::string> Names, Moment Now, llvm::Module &,
               llvm::ModuleAnalysisManager &, PassContext &);

/// The code generator is set up with no module in sight, and comes next on the
/// same thread. A pass that acts there marks functions with an attribute, and
/// defines one of these to look for that just before.
struct CodeGeneratorHook {
  explicit CodeGeneratorHook(void (*Look)(llvm::Module &));
};

void prepareCodeGenerator(llvm::Module &);

/// For LLVM's pass manager.
struct FunctionAsPass : llvm::PassInfoMixin<FunctionAsPass> {
  using Body = std::function<llvm::PreservedAnalyses(
      llvm::Module &, llvm::ModuleAnalysisManager &)>;

  explicit FunctionAsPass(Body Run) : run(std::move(Run)) {}

  static llvm::StringRef name() { return "compiler_opt"; }
  static bool isRequired() { return true; }

  Body run;
};

llvm::FunctionAnalysisManager &functionAnalyses(llvm::Module &,
                                                llvm::ModuleAnalysisManager &);

} // namespace compiler_opt
