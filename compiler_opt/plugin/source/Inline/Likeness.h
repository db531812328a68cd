// What the linker will fold and the outliner share, as the module stood when
// the inliner began. Passes replace functions, so names stand for them.
#pragma once

#include "Support/Functions.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/xxhash.h"

namespace compiler_opt {

class Likeness {
public:
  explicit Likeness(const llvm::Module &M) {
    using namespace llvm;
    DenseMap<const Function *, uint64_t> Sums;
    DenseMap<const Function *, SmallVector<const Function *, 4>> Used;
    for (const Function &F : M)
      if (!F.isDeclaration())
        Sums[&F] = bodySum(F, Used[&F]);
    // Two functions fold only if those that they call do.
    for (unsigned Depth = 0; Depth < 4; ++Depth) {
      auto Deeper = Sums;
      for (auto &[F, Sum] : Deeper)
        for (const Function *Callee : Used[F])
          Sum = mixed(Sum, Sums[Callee]);
      Sums = std::move(Deeper);
    }
    DenseMap<uint64_t, Facts> Classes;
    for (auto [F, Sum] : Sums)
      ++Classes[Sum].Copies;
    for (auto [F, Sum] : Sums)
      for (const Function *Callee : Used[F])
        Classes[Sums[Callee]].Uses += Unit / Classes[Sum].Copies;
    for (auto [F, Sum] : Sums)
      ByName[F->getName()] = Classes[Sum];
    for (const Function &F : M)
      forEachRun(F, [&](uint64_t Run) { ++Runs[Run]; });
  }

  /// How many are identical with it, itself included.
  int64_t copiesOf(const llvm::Function &F) const {
    return std::max<int64_t>(ByName.lookup(F.getName()).Copies, 1);
  }

  /// How often code would use it or one of those, once all had been folded.
  int64_t foldedUsesOf(const llvm::Function &F) const {
    return (ByName.lookup(F.getName()).Uses + Unit / 2) / Unit;
  }

  /// The percentage of its runs of instructions that stand elsewhere too.
  int64_t repeatedShareOf(const llvm::Function &F) const {
    int64_t All = 0, Repeated = 0;
    forEachRun(F, [&](uint64_t Run) {
      ++All;
      Repeated += Runs.lookup(Run) > 2;
    });
    return All ? 100 * Repeated / All : 0;
  }

private:
  /// Whole numbers add up alike in any order.
  static constexpr int64_t Unit = 720720;

  struct Facts {
    int64_t Copies = 0, Uses = 0;
  };

  /// It leaves out which defined functions the instruction names.
  static uint64_t sumOf(const llvm::Instruction &I) {
    using namespace llvm;
    const DataLayout &Layout = I.getModule()->getDataLayout();
    uint64_t Sum = mixed(I.getOpcode(), I.getType()->getTypeID());
    Sum = mixed(Sum, I.getType()->getScalarSizeInBits());
    if (auto *Comparison = dyn_cast<CmpInst>(&I))
      Sum = mixed(Sum, Comparison->getPredicate());
    if (auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
      APInt Offset(Layout.getIndexTypeSizeInBits(I.getType()), 0);
      if (Address->accumulateConstantOffset(Layout, Offset))
        return mixed(Sum, Offset.getLimitedValue());
      Type *Element = Address->getSourceElementType();
      Sum = mixed(Sum, Layout.getTypeAllocSize(Element).getKnownMinValue());
    }
    for (const Value *Operand : I.operands()) {
      auto *Global = dyn_cast<GlobalValue>(Operand);
      if (auto *Number = dyn_cast<ConstantInt>(Operand))
        Sum = mixed(Sum, Number->getLimitedValue());
      else if (auto *Given = dyn_cast<Argument>(Operand))
        Sum = mixed(Sum, ~Given->getArgNo());
      else if (Global && (!isa<Function>(Global) || Global->isDeclaration()))
        Sum = mixed(Sum, xxh3_64bits(Global->getName()));
    }
    return Sum;
  }

  static bool makesCode(const llvm::Instruction &I) {
    return !I.isDebugOrPseudoInst() && !I.isLifetimeStartOrEnd();
  }

  static uint64_t bodySum(const llvm::Function &F,
                          llvm::SmallVectorImpl<const llvm::Function *> &Used) {
    using namespace llvm;
    uint64_t Sum = 0;
    for (const Instruction &I : make_filter_range(instructions(F), makesCode)) {
      // lld folds nothing that has a table of handlers.
      Sum = mixed(Sum, I.isEHPad() ? xxh3_64bits(F.getName()) : sumOf(I));
      for (const Value *Operand : I.operands())
        if (auto *Other = dyn_cast<Function>(Operand))
          if (!Other->isDeclaration())
            Used.push_back(Other);
    }
    return Sum;
  }

  static void forEachRun(const llvm::Function &F,
                         llvm::function_ref<void(uint64_t)> Visit) {
    for (const llvm::BasicBlock &Block : F) {
      uint64_t Last[3] = {};
      for (const llvm::Instruction &I : make_filter_range(Block, makesCode)) {
        const uint64_t Own = sumOf(I);
        if (Last[0])
          Visit(mixed(mixed(Last[0], Last[1]), mixed(Last[2], Own)) >> 1);
        Last[0] = Last[1], Last[1] = Last[2], Last[2] = Own;
      }
    }
  }

  llvm::StringMap<Facts> ByName;
  llvm::DenseMap<uint64_t, int64_t> Runs;
};

} // namespace compiler_opt
