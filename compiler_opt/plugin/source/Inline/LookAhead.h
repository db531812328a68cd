// Finds out what inlining a call would do: it inlines into a copy, simplifies
// that, and compares the sizes.
#pragma once

#include "Inline/ByteEstimate.h"
#include "llvm/IR/ValueMap.h"

#include <map>

namespace llvm {
class PassBuilder;
}

namespace compiler_opt {

class LookAhead {
public:
  LookAhead(const llvm::Module &, const llvm::PassBuilder &,
            llvm::FunctionAnalysisManager &);
  ~LookAhead();

  /// The size that it would have if it were simplified now.
  Estimate sizeOf(llvm::Function &);
  /// What its caller would grow by. Only doubtful calls are really tried.
  Estimate growthBy(llvm::CallBase &, bool CalleeMayVanish);

private:
  class Copies;

  struct Sized {
    uint32_t Shape;
    Estimate Size;
    /// Of its calls when tried alone, by a checksum of their constants.
    std::map<uint64_t, Estimate> GrowthsAlone;
  };
  struct KeepsNoReplacement : llvm::ValueMapConfig<const llvm::Value *> {
    enum { FollowRAUW = false };
  };
  template <typename Fact>
  using Memory = llvm::ValueMap<const llvm::Value *, Fact, KeepsNoReplacement>;

  Estimate tried(llvm::CallBase &);

  llvm::FunctionAnalysisManager &Analyses;
  const Estimator Bytes;
  std::unique_ptr<Copies> Scratch;
  /// Of each function, and of each call with its callee's shape.
  Memory<Sized> Sizes, Growths;
};

} // namespace compiler_opt
