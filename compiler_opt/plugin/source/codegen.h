// Lets a function's steps leave out passes of the code generator. It needs
// LLVM 22.
#pragma once

#include "functions.h"
#include "llvm/Config/llvm-config.h"

#if LLVM_VERSION_MAJOR >= 22
#include "llvm/IR/OptBisect.h"
#endif

#include <functional>

namespace {

// Attributes, whose values are lists that end each item with a comma.
constexpr const char *PrioritySeeds = "compiler-opt-priority";
constexpr const char *SkippedPasses = "compiler-opt-skip";

llvm::SmallVector<llvm::StringRef> listIn(const llvm::Function &F,
                                          llvm::StringRef Attribute) {
  llvm::SmallVector<llvm::StringRef> Items;
  F.getFnAttribute(Attribute).getValueAsString().split(Items, ',', -1, false);
  return Items;
}

using Observer = std::function<void(llvm::StringRef Function)>;

#if LLVM_VERSION_MAJOR >= 22

/// Leaves out optional passes, function by function, as `optnone` does for all.
class PassGate : public llvm::OptPassGate {
public:
  PassGate(const llvm::Module &M, Observer OnFunction)
      : OnFunction(std::move(OnFunction)) {
    for (const llvm::Function &F : M)
      if (F.hasFnAttribute(SkippedPasses))
        Skipped[F.getName()] = listIn(F, SkippedPasses);
  }

private:
  bool isEnabled() const override { return true; }

  bool shouldRunPass(llvm::StringRef Pass,
                     llvm::StringRef Subject) const override {
    // A loop's pass runs between two of its function's.
    if (Subject.consume_front("function (") && Subject.drop_back() != Current) {
      Current = Subject.drop_back().str();
      if (OnFunction)
        OnFunction(Current);
    }
    auto Found = Skipped.find(Current);
    return Found == Skipped.end() || !llvm::is_contained(Found->second, Pass);
  }

  Observer OnFunction;
  llvm::StringMap<llvm::SmallVector<llvm::StringRef>> Skipped;
  mutable std::string Current;
};

/// The gate must last as long as the context, which tells nobody of its end.
void hookPasses(llvm::Module &M, Observer OnFunction) {
  M.getContext().setOptPassGate(*new PassGate(M, std::move(OnFunction)));
}

#else

void hookPasses(llvm::Module &, Observer) {}

#endif

} // namespace
