// The calls that no policy and no tuning may decide, because more than size
// depends on them.
#pragma once

#include "Inline/Exports.h"
#include "Inline/StockBuild.h"
#include "llvm/IR/IntrinsicInst.h"

namespace compiler_opt {

/// Whether its body means something else, or does not build, once it is inlined
/// more or less than its author saw it to be.
inline bool dependsOnInlining(const llvm::Function &F) {
  using namespace llvm;
  return any_of(instructions(F), [](const Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    return Call &&
           (Call->isInlineAsm() || Call->hasFnAttr("dontcall-error") ||
            is_contained({Intrinsic::returnaddress, Intrinsic::frameaddress,
                          Intrinsic::is_constant, Intrinsic::objectsize},
                         Call->getIntrinsicID()));
  });
}

/// Code behind a constant test may call what is defined nowhere.
inline bool foldsToConstant(const llvm::CallBase &Call) {
  return Call.getType()->isIntegerTy() && Call.doesNotAccessMemory() &&
         llvm::all_of(Call.args(), llvm::IsaPred<llvm::Constant>);
}

inline bool areHardenedAlike(const llvm::Function &A, const llvm::Function &B) {
  using namespace llvm;
  auto IsSame = [&](auto Kind) {
    return A.getFnAttribute(Kind) == B.getFnAttribute(Kind);
  };
  return A.hasStackProtectorFnAttr() == B.hasStackProtectorFnAttr() &&
         IsSame(Attribute::FnRetThunkExtern) &&
         all_of(std::array<StringRef, 3>{"zero-call-used-regs",
                                         "sign-return-address", "probe-stack"},
                IsSame);
}

/// Whether the limits below need the stock build of this module.
inline bool needsStockBuild(const llvm::Module &M, Stage When) {
  using namespace llvm;
  // A link knows which copies are needed, and keeps them by itself.
  if (When <= Stage::BeforeLink && any_of(M.global_values(), isOfferedIfKept))
    return true;
  if (all_of(M, [](const Function &F) { return namedSection(F).empty(); }))
    return false;
  return any_of(M, [](const Function &F) {
    return any_of(instructions(F), calleeInOtherSection);
  });
}

struct InliningLimits {
  /// The only answer for this call, if there is just one.
  std::optional<bool> required(const llvm::CallBase &Call,
                               llvm::function_ref<bool()> Heuristic) const {
    const llvm::Function &Caller = *Call.getCaller();
    const llvm::Function &Callee = *Call.getCalledFunction();
    // Each section calls the same functions outside it as in the stock build.
    if (calleeInOtherSection(Call)) {
      if (!Stock || Stock->keepsCallsLike(Call))
        return false;
      return namedSection(Callee).empty() || Heuristic();
    }
    // LLVM may inline the caller into another section, and the callee with it.
    if (Stock && !namedSection(Callee).empty() &&
        !Caller.hasFnAttribute(llvm::Attribute::NoInline) &&
        Stock->callsFromOtherSection(Callee))
      return false;
    // To make a copy weak, as a compile does, would change what the link
    // exports.
    if (When == Stage::BeforeLink && Stock && Stock->defines(Callee) &&
        isOfferedIfKept(Callee))
      return false;
    // The link learns what the stock build does with such calls from this
    // bitcode, so it must be as the stock build has it.
    if (When == Stage::BeforeLink && Stock && Stock->callsAcrossSections())
      return Heuristic();
    if (isInterruptHandler(Caller) || !areHardenedAlike(Caller, Callee) ||
        isFromLibrary(Callee) || foldsToConstant(Call) ||
        dependsOnInlining(Callee))
      return Heuristic();
    return std::nullopt;
  }

  /// A network inlines many a function so that its copy goes. This one's stays.
  bool keepsExportedCopy(const llvm::Function &F) const {
    return Stock && When == Stage::Compile && F.hasWeakODRLinkage() &&
           !F.hasHiddenVisibility() && isForSharedLibrary(*F.getParent());
  }

  /// Whether to inline it decides what the program imports, or for an inline
  /// function of C's, whether it links. ThinLTO borrows the program's own too.
  bool isFromLibrary(const llvm::Function &F) const {
    return F.hasAvailableExternallyLinkage() &&
           !(When == Stage::ThinLink && F.isDSOLocal());
  }

  const StockBuild *Stock;
  Stage When;
};

} // namespace compiler_opt
