// All that the plugin needs of LLVM and LLVM does not offer. Only this folder
// is compiled with access to private members.
#pragma once

#include "Unsafe/Releases.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <functional>
#include <memory>
#include <vector>

namespace llvm {
class Function;
class MLInlineAdvice;
class MLInlineAdvisor;
class MLModelRunner;
class PassBuilder;
class RegAllocEvictionAdvisorProvider;
class RegAllocPriorityAdvisorProvider;
class TargetInstrInfo;
class TargetMachine;
class TensorSpec;
namespace outliner {
struct Candidate;
}
} // namespace llvm

namespace compiler_opt::unsafe {

// Optimizer.cpp

llvm::TargetMachine *machineOf(const llvm::PassBuilder &);
/// One with the same target and options, and no plugin's callbacks.
std::unique_ptr<llvm::PassBuilder> builderLike(const llvm::PassBuilder &);
/// What `Record` inlines does not count toward the advisor's limit on growth.
void withoutGrowth(llvm::MLInlineAdvisor &, llvm::function_ref<void()> Record);
/// The advisor then counts the function's instructions anew when it needs them.
void forgetCounts(llvm::MLInlineAdvisor &, llvm::Function &);
void noteDeleted(llvm::MLInlineAdvisor &, llvm::Function &);
/// Call it after an inlining, and before the advice records that.
void renewDominators(llvm::MLInlineAdvice &);

// CodeGenerator.cpp, where there are hooks.

/// Gives an object another virtual table, and returns the one that it had.
const void *swapVirtualTable(const llvm::TargetInstrInfo &, const void *Table);
const void *virtualTableOf(const llvm::TargetInstrInfo &);
void dropLastInstruction(llvm::outliner::Candidate &);
/// Each of these takes the provider that LLVM makes for its release mode.
const std::vector<llvm::TensorSpec> &
featuresOf(llvm::RegAllocEvictionAdvisorProvider &);
std::unique_ptr<llvm::MLModelRunner> &
runnerOf(llvm::RegAllocEvictionAdvisorProvider &);
std::unique_ptr<llvm::MLModelRunner> &
runnerOf(llvm::RegAllocPriorityAdvisorProvider &);

// WasmLink.cpp

/// Has `Register` called for each pipeline of wasm-ld's.
void hookWasmMachines(std::function<void(llvm::PassBuilder &)> Register);

} // namespace compiler_opt::unsafe
