// What a network sees of a function, to choose its steps. One walk finds it
// all.
#pragma once

#include "Support/FeatureNames.h"
#include "Support/Functions.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

struct FunctionFeatures {
  /// A policy names them, so none may ever change its meaning.
  /// plugin/listing.py has the same list.
  // clang-format off
#define FEATURES(EACH)                                                         \
  EACH(instructions) EACH(blocks) EACH(arguments) EACH(calls) EACH(invokes)    \
  EACH(last_calls) EACH(most_call_arguments) EACH(landing_pads) EACH(returns)  \
  EACH(branches) EACH(backward_edges) EACH(switch_cases) EACH(phis)            \
  EACH(selects) EACH(loads) EACH(stores) EACH(arithmetic) EACH(wide_values)    \
  EACH(memory_intrinsics) EACH(locals) EACH(local_bytes) EACH(local_uses)      \
  EACH(global_uses) EACH(large_constants) EACH(values_across_calls)            \
  EACH(values_across_blocks) EACH(has_unwind_entry) EACH(has_frame_pointer)    \
  EACH(is_minsize) EACH(is_x86) EACH(is_thumb1) EACH(is_arm) EACH(is_riscv)
  // clang-format on
  DECLARE_FEATURES(FEATURES);
#undef FEATURES

  std::array<int64_t, std::size(Names)> Values{};

  explicit FunctionFeatures(const llvm::Function &F) {
    using namespace llvm;
    for (const Argument &Each : F.args())
      Born[&Each] = {0, &F.front()};
    for (const BasicBlock &Block : F) {
      Passed.insert(&Block);
      for (const Instruction &I : Block)
        if (!I.isDebugOrPseudoInst() && !I.isLifetimeStartOrEnd()) {
          countOperands(I);
          count(I);
          Born[&I] = {Values[calls_], &Block};
        }
      for (const BasicBlock *Next : successors(&Block))
        Values[backward_edges_] += Passed.contains(Next);
    }
    Values[blocks_] = F.size();
    Values[arguments_] = F.arg_size();
    Values[values_across_calls_] = AcrossCalls.size();
    Values[values_across_blocks_] = AcrossBlocks.size();
    Values[has_unwind_entry_] = F.needsUnwindTableEntry();
    StringRef Pointer = F.getFnAttribute("frame-pointer").getValueAsString();
    Values[has_frame_pointer_] = !Pointer.empty() && Pointer != "none";
    Values[is_minsize_] = F.hasMinSize();
    const Triple Target(F.getParent()->getTargetTriple());
    Values[is_x86_] = Target.isX86();
    Values[is_thumb1_] = isThumb1(Target);
    Values[is_arm_] = Target.isARM() || Target.isThumb();
    Values[is_riscv_] = Target.isRISCV();
  }

private:
  void countOperands(const llvm::Instruction &I) {
    using namespace llvm;
    for (const Value *Operand : I.operands()) {
      auto *Number = dyn_cast<ConstantInt>(Operand);
      Values[large_constants_] += Number && !Number->getValue().isSignedIntN(8);
      Values[global_uses_] += isa<GlobalVariable, ConstantExpr>(Operand);
      if (isa<AllocaInst>(Operand->stripInBoundsConstantOffsets())) {
        ++Values[local_uses_];
      } else if (auto Found = Born.find(Operand); Found != Born.end()) {
        if (Found->second.first != Values[calls_])
          AcrossCalls.insert(Operand);
        if (Found->second.second != I.getParent())
          AcrossBlocks.insert(Operand);
      }
    }
  }

  void count(const llvm::Instruction &I) {
    using namespace llvm;
    ++Values[instructions_];
    Values[invokes_] += isa<InvokeInst>(I);
    Values[landing_pads_] += isa<LandingPadInst>(I);
    Values[returns_] += isa<ReturnInst>(I);
    Values[branches_] += isa<BranchInst>(I) && I.getNumSuccessors() > 1;
    Values[switch_cases_] += isa<SwitchInst>(I) ? I.getNumSuccessors() : 0;
    Values[phis_] += isa<PHINode>(I);
    Values[selects_] += isa<SelectInst>(I);
    Values[loads_] += isa<LoadInst>(I);
    Values[stores_] += isa<StoreInst>(I);
    Values[arithmetic_] += isa<BinaryOperator>(I);
    Values[wide_values_] +=
        I.getType()->isVectorTy() || I.getType()->isFloatingPointTy();
    Values[memory_intrinsics_] += isa<MemIntrinsic>(I);
    if (auto *Local = dyn_cast<AllocaInst>(&I)) {
      ++Values[locals_];
      if (auto Size = Local->getAllocationSize(I.getModule()->getDataLayout()))
        Values[local_bytes_] += Size->getKnownMinValue();
    }
    auto *Call = dyn_cast<CallBase>(&I);
    if (!Call || isa<IntrinsicInst>(I))
      return;
    ++Values[calls_];
    Values[last_calls_] +=
        Call->isTailCall() && isa_and_nonnull<ReturnInst>(I.getNextNode());
    Values[most_call_arguments_] =
        std::max<int64_t>(Values[most_call_arguments_], Call->arg_size());
  }

  /// For each value: how many calls came before it, and its block.
  llvm::DenseMap<const llvm::Value *,
                 std::pair<int64_t, const llvm::BasicBlock *>>
      Born;
  llvm::SmallPtrSet<const llvm::Value *, 32> Passed, AcrossCalls, AcrossBlocks;
};

} // namespace compiler_opt
