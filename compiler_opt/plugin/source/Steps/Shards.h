// A search tries steps on shards: some of a module's functions, as they reach
// the steps, which a trial compiles alone.
#pragma once

#include "Model/Reader.h"
#include "Steps/Steps.h"

namespace compiler_opt {

constexpr const char *TrialPrefix = "compiler_opt.trial.";

/// One function, and the steps to try on a copy of it.
struct Variant {
  explicit Variant(Reader &In)
      : Function(In.sequence<std::string>()), Steps(readWords(In)) {}

  std::string Function;
  std::vector<std::string> Steps;
};

/// Appends a block for each shard: two lengths, its functions, and perhaps its
/// bitcode. plugin/listing.py reads it.
void listFunctions(const llvm::Module &, const std::string &Path,
                   bool WithBitcode);

/// Leaves a shard with only these copies, each in a comdat that holds its
/// tables.
void tryVariants(llvm::Module &, llvm::ArrayRef<Variant>,
                 const Observer &OnFunction, llvm::PassBuilder &,
                 llvm::FunctionAnalysisManager &);

} // namespace compiler_opt
