// Keeps a policy from moving large local variables into its callers' frames.
#pragma once

#include "llvm/ADT/SCCIterator.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

/// Counts the bytes of locals that each function has gained beyond what LLVM's
/// heuristic would give it. Passes replace functions, so names stand for them.
class StackGuard {
public:
  StackGuard(llvm::Module &M, uint64_t Limit) : Limit(Limit) {
    llvm::CallGraph Graph(M);
    for (auto Cycle = llvm::scc_begin(&Graph); !Cycle.isAtEnd(); ++Cycle)
      if (Cycle.hasCycle())
        for (llvm::CallGraphNode *Node : *Cycle)
          if (llvm::Function *F = Node->getFunction())
            Recursive.insert(F->getName());
  }

  /// Whether the call may be inlined. If so, it is taken to be.
  bool admit(llvm::CallBase &Call, llvm::function_ref<bool()> IsHeuristic) {
    const llvm::Function &Callee = *Call.getCalledFunction();
    uint64_t Added = localBytes(Callee);
    if (Added && IsHeuristic())
      Added = std::min(Added, Growth.lookup(Callee.getName()));
    if (!Added)
      return true;
    // Recursion would multiply any growth by its depth.
    llvm::StringRef Caller = Call.getCaller()->getName();
    uint64_t &Grown = Growth[Caller];
    if (Recursive.contains(Caller) || Added > Limit - Grown)
      return false;
    Grown += Added;
    return true;
  }

private:
  static uint64_t localBytes(const llvm::Function &F) {
    const llvm::DataLayout &Layout = F.getParent()->getDataLayout();
    uint64_t Bytes = 0;
    for (const llvm::Instruction &I : llvm::instructions(F))
      if (auto *Local = llvm::dyn_cast<llvm::AllocaInst>(&I)) {
        auto Size = Local->getAllocationSize(Layout);
        if (!Size || !Local->isStaticAlloca())
          return UINT64_MAX;
        // Alignment beyond the stack's own is paid for with padding.
        Bytes += llvm::alignTo(Size->getKnownMinValue(), Local->getAlign());
      }
    return Bytes;
  }

  const uint64_t Limit;
  llvm::StringSet<> Recursive;
  llvm::StringMap<uint64_t> Growth;
};

} // namespace compiler_opt
