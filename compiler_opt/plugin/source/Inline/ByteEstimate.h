// Guesses the bytes of a function's machine code from its IR.
#pragma once

#include "Support/Functions.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

/// A network has learned what these figures are worth on each target, so they
/// may be rough, but must never change.
struct Estimate {
  int64_t Bytes = 0, Calls = 0, Accesses = 0, Branches = 0;

  Estimate operator+(const Estimate &Other) const {
    return {Bytes + Other.Bytes, Calls + Other.Calls, Accesses + Other.Accesses,
            Branches + Other.Branches};
  }
  Estimate operator-(const Estimate &Other) const {
    return {Bytes - Other.Bytes, Calls - Other.Calls, Accesses - Other.Accesses,
            Branches - Other.Branches};
  }
};

inline bool givesKnownValues(const llvm::CallBase &Call) {
  return llvm::any_of(Call.args(), [](const llvm::Use &Argument) {
    return llvm::isa<llvm::Constant, llvm::AllocaInst>(
        Argument->stripInBoundsConstantOffsets());
  });
}

class Estimator {
public:
  /// On others, it goes by Thumb's prices.
  static bool knows(const llvm::Triple &Target) {
    return Target.getArch() == llvm::Triple::x86_64 || Target.isThumb() ||
           Target.isRISCV() || Target.getArch() == llvm::Triple::aarch64;
  }

  explicit Estimator(const llvm::Module &M) : Layout(M.getDataLayout()) {
    const llvm::Triple Target(M.getTargetTriple());
    LacksDivision = isThumb1(Target);
    if (Target.isX86())
      Price = {3, 4, 5, 3, 6};
    else if (Target.isAArch64())
      Price = {4, 4, 4, 4, 8};
    else if (Target.isRISCV())
      Price = {3, 3, 4, 2, 7};
  }

  Estimate of(const llvm::Instruction &I,
              const llvm::TargetTransformInfo &Costs) const {
    using namespace llvm;
    if (I.isDebugOrPseudoInst() || I.isLifetimeStartOrEnd() ||
        isa<AllocaInst, UnreachableInst, AssumeInst, ExtractValueInst,
            InsertValueInst, NoAliasScopeDeclInst>(I))
      return {};
    auto *Call = dyn_cast<CallBase>(&I);
    int64_t Constants = 0;
    for (const Value *Operand : Call ? Call->args() : I.operands()) {
      auto *Number = dyn_cast<ConstantInt>(Operand);
      if (isa<GlobalValue, ConstantExpr, ConstantFP>(Operand))
        Constants += Price.Address;
      else if (Number && !Number->getValue().isSignedIntN(9))
        Constants += Price.Address / 2;
    }
    if (Call && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I))) {
      int64_t Arguments =
          wordsOf(I.getType(), Costs) / 2 - isa<MemIntrinsic>(I);
      for (const Use &Each : Call->args()) {
        Type *Copied = Call->getParamByValType(Each.getOperandNo());
        Arguments += wordsOf(Copied ? Copied : Each->getType(), Costs);
      }
      return {Price.Call + Price.Move * Arguments + Constants +
                  isa<InvokeInst>(I) * CallSiteEntry,
              1, 0, 0};
    }
    const int64_t Words = std::max(
        wordsOf(I.getType(), Costs),
        I.getNumOperands() ? wordsOf(I.getOperand(0)->getType(), Costs) : 1);
    if (needsRoutine(I, Words, Costs))
      return {Price.Call + Price.Move * Words * I.getNumOperands() + Constants,
              1};
    if (isa<LoadInst, StoreInst>(I))
      return {Price.Access * Words + Constants, 0, 1, 0};
    if (isa<LandingPadInst, ResumeInst>(I))
      return {Price.Call + Price.Move, 0, 0, 0};
    if (auto *Merge = dyn_cast<PHINode>(&I))
      return {Price.Move * Words * (Merge->getNumIncomingValues() - 1) +
              Constants};
    if (I.isTerminator()) {
      const int64_t Ways = I.getNumSuccessors();
      return {Price.Plain * std::max<int64_t>(Ways - 1, 1), 0, 0, Ways > 1};
    }
    if (auto *Address = dyn_cast<GetElementPtrInst>(&I))
      if (Address->hasAllConstantIndices())
        return {Constants};
    InstructionCost Cost =
        Costs.getInstructionCost(&I, TargetTransformInfo::TCK_CodeSize);
    return {Price.Plain * ((Cost > 0) * Words + (Cost > 1) + (Cost > 3)) +
            Constants};
  }

  Estimate of(const llvm::Function &F,
              const llvm::TargetTransformInfo &Costs) const {
    Estimate Sum;
    bool HasHandlers = false;
    for (const llvm::Instruction &I : llvm::instructions(F)) {
      Sum = Sum + of(I, Costs);
      HasHandlers |= I.isEHPad();
    }
    Sum.Bytes += prologue(Sum) + unwindEntry(F) + HasHandlers * HandlerTable;
    return Sum;
  }

  /// For the registers that it saves around its calls.
  int64_t prologue(const Estimate &Body) const {
    return Price.Plain * std::min<int64_t>(Body.Calls, 3);
  }

  /// If nothing of the callee's `Body` folds away.
  Estimate growthBy(const llvm::CallBase &Call, const Estimate &Body,
                    const llvm::TargetTransformInfo &Costs) const {
    Estimate Growth = Body - of(Call, Costs);
    Growth.Bytes -=
        prologue(Body) + unwindEntry(*Call.getCalledFunction()) + Price.Plain;
    return Growth;
  }

private:
  /// The registers that it takes.
  int64_t wordsOf(llvm::Type *Kind,
                  const llvm::TargetTransformInfo &Costs) const {
    if (!Kind->isSized())
      return 0;
    if (!Kind->isAggregateType() && Costs.isTypeLegal(Kind))
      return 1;
    const uint64_t Size = Layout.getTypeStoreSize(Kind).getKnownMinValue();
    return std::min<int64_t>(llvm::divideCeil(Size, Layout.getPointerSize()),
                             8);
  }

  /// Whether the target has no instruction for it, and calls a library.
  bool needsRoutine(const llvm::Instruction &I, int64_t Words,
                    const llvm::TargetTransformInfo &Costs) const {
    using namespace llvm;
    if (I.isIntDivRem())
      return Words > 1 || LacksDivision;
    if (!isa<BinaryOperator, FCmpInst, CastInst>(I) || isa<BitCastInst>(I))
      return false;
    return any_of(
        std::array{I.getType(), I.getOperand(0)->getType()}, [&](Type *Kind) {
          return Kind->isFloatingPointTy() &&
                 Costs.getFPOpCost(Kind) >= TargetTransformInfo::TCC_Expensive;
        });
  }

  static int64_t unwindEntry(const llvm::Function &F) {
    return F.needsUnwindTableEntry() * UnwindEntry;
  }

  static constexpr int64_t UnwindEntry = 32, HandlerTable = 12,
                           CallSiteEntry = 5;
  const llvm::DataLayout &Layout;
  bool LacksDivision;
  /// These are Thumb's.
  struct {
    int64_t Plain = 2, Access = 2, Call = 4, Move = 2, Address = 6;
  } Price;
};

} // namespace compiler_opt
