// What the plugin can see of a call, and LLVM's own features do not show.
#pragma once

#include "Support/Functions.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

class CallFeatures {
public:
  /// A policy names them, so none may ever change its meaning.
  static constexpr const char *Names[] = {"heuristic_inlines",
                                          "callee_can_vanish",
                                          "callee_call_sites",
                                          "callee_instructions",
                                          "callee_growth",
                                          "callee_calls",
                                          "callee_throws",
                                          "callee_landing_pads",
                                          "callee_locals",
                                          "callee_arguments",
                                          "callee_twins",
                                          "callee_has_unwind_entry",
                                          "caller_instructions",
                                          "caller_twins",
                                          "call_is_invoke",
                                          "call_is_last",
                                          "call_local_arguments",
                                          "is_thin_link",
                                          "is_x86",
                                          "callee_is_odr",
                                          "callee_is_external",
                                          "callee_was_static",
                                          "callee_is_hidden",
                                          "callee_address_used"};
  std::array<int64_t, std::size(Names)> Values;

  CallFeatures(const llvm::Module &M, bool IsThinLink)
      : IsThinLink(IsThinLink),
        IsX86(llvm::Triple(M.getTargetTriple()).isX86()) {
    llvm::DenseMap<uint64_t, llvm::SmallVector<llvm::StringRef, 1>> ByShape;
    for (const llvm::Function &F : M)
      if (!F.isDeclaration())
        ByShape[shapeOf(F)].push_back(F.getName());
    for (const auto &[Shape, Alike] : ByShape)
      for (llvm::StringRef Name : Alike)
        Twins[Name] = Alike.size() - 1;
  }

  void describe(const llvm::CallBase &Call, bool HeuristicInlines,
                int64_t CallerInstructions) {
    using namespace llvm;
    const Function &Callee = *Call.getCalledFunction();
    int64_t Sites = 0, Instructions = 0, Calls = 0, Throws = 0, Pads = 0,
            Locals = 0;
    bool IsAddressUsed = false;
    for (const Use &Each : Callee.uses()) {
      auto *Site = dyn_cast<CallBase>(Each.getUser());
      IsAddressUsed |= !(Site && Site->isCallee(&Each));
      if (++Sites == MostSites)
        break;
    }
    const bool CanVanish = !IsAddressUsed && Callee.isDiscardableIfUnused() &&
                           !Callee.hasAvailableExternallyLinkage();
    for (const Instruction &I : instructions(Callee)) {
      Instructions += !I.isDebugOrPseudoInst() && !I.isLifetimeStartOrEnd();
      Calls += isa<CallBase>(I) && !isa<IntrinsicInst>(I);
      Throws += isa<CallInst>(I) && I.mayThrow();
      Pads += isa<LandingPadInst>(I);
      Locals += isa<AllocaInst>(I);
    }
    const Instruction *Next = Call.getNextNode();
    while (Next && Next->isDebugOrPseudoInst())
      Next = Next->getNextNode();
    Values = {HeuristicInlines,
              CanVanish,
              Sites,
              Instructions,
              (Sites - CanVanish) * (Instructions - 1) -
                  Sites * int64_t(Call.arg_size() + 1),
              Calls,
              Throws,
              Pads,
              Locals,
              Call.arg_size(),
              Twins.lookup(Callee.getName()),
              Callee.needsUnwindTableEntry(),
              CallerInstructions,
              Twins.lookup(Call.getCaller()->getName()),
              isa<InvokeInst>(Call),
              isa_and_nonnull<ReturnInst>(Next),
              count_if(Call.args(),
                       [](const Use &A) { return isa<AllocaInst>(A.get()); }),
              IsThinLink,
              IsX86,
              Callee.hasWeakODRLinkage() || Callee.hasLinkOnceODRLinkage(),
              Callee.hasExternalLinkage(),
              Callee.getName().contains(".llvm."),
              Callee.hasHiddenVisibility(),
              IsAddressUsed};
  }

private:
  /// Counting further would make a much-called function cost its square.
  static constexpr int64_t MostSites = 64;
  const bool IsThinLink, IsX86;
  /// How many others had the same shape when the inliner began. The linker may
  /// fold them.
  llvm::StringMap<int64_t> Twins;
};

} // namespace compiler_opt
