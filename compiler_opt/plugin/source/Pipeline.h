// What the plugin knows of one run of the optimiser.
#pragma once

#include "Model/Model.h"
#include "Passes/Passes.h"
#include "llvm/Analysis/InlineAdvisor.h"

namespace compiler_opt {

/// The pass builder's callbacks own it.
struct Pipeline {
  /// The path of the policy's files, less their endings.
  std::string Stem;
  Model Policy;
  PassContext Context;
  llvm::ModuleAnalysisManager *Analyses = nullptr;
  bool HasStarted = false, HasMarkedSpeed = false;
  /// Whether the policy has anything to do here.
  bool IsActive = false;
  /// Known once the inliner has run.
  bool IsBeforeLink = false;
  /// A link may run two pipelines in turn. Only the last one's end counts.
  unsigned Ends = 0;
  /// While it is set, the optimiser runs only the passes that it must.
  bool IsSkipping = false;

  bool isLinking() const { return Context.When >= Stage::ThinLink; }
};

/// Has the policy decide this pipeline's inlining (Inline/Advisor.cpp).
void installAdvisor(Pipeline &);

/// Inline/Notes.cpp has this one.
llvm::InlineAdvisor *createNotingAdvisor(llvm::Module &,
                                         llvm::FunctionAnalysisManager &,
                                         llvm::InlineParams,
                                         llvm::InlineContext);

/// Inline/Deferring.cpp has this one.
llvm::InlineAdvisor *createDeferringAdvisor(llvm::Module &,
                                            llvm::FunctionAnalysisManager &,
                                            llvm::InlineParams,
                                            llvm::InlineContext, const Model &);

/// Optimized.cpp has these two.
void saveOptimized(const llvm::Module &, const std::string &Path);
void loadOptimized(llvm::Module &, const std::string &Path);

} // namespace compiler_opt
