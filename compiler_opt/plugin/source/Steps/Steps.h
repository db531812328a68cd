// A step changes one function, just before code generation. It is written as a
// verb, a colon and an argument, and `opt` runs one on every function as
// -passes='compiler-opt-step<VERB:ARGUMENT>'.
#pragma once

#include "Support/Functions.h"
#include "Unsafe/Unsafe.h"
#include "llvm/IR/PassManager.h"

namespace compiler_opt {

struct StepContext {
  llvm::PassBuilder &Builder;
  llvm::FunctionAnalysisManager &Analyses;
};

/// Define one as a static object.
struct StepVerb {
  using Body = void(llvm::Function &, llvm::StringRef Argument, StepContext);

  StepVerb(llvm::StringRef Name, Body *Apply);
};

/// An unknown verb is an error.
void applySteps(llvm::Function &, llvm::ArrayRef<std::string> Steps,
                llvm::PassBuilder &, llvm::FunctionAnalysisManager &);

uint64_t seedIn(llvm::StringRef Argument);

/// A step for the code generator leaves its argument in a list, in an
/// attribute.
void addToList(llvm::Function &, llvm::StringRef Attribute,
               llvm::StringRef Item);
llvm::SmallVector<llvm::StringRef> listIn(const llvm::Function &,
                                          llvm::StringRef Attribute);

/// A frame pointer that the build itself asks for stays as it is.
void setFramePointer(llvm::Function &, llvm::StringRef Kind);

using Observer = std::function<void(llvm::StringRef Function)>;

/// Tells `OnFunction` of each function that the code generator comes to.
void watchCodeGenerator(llvm::Module &, Observer OnFunction);

} // namespace compiler_opt
