// The private parts of the machine outliner and of the register allocator.
#include "Unsafe/Unsafe.h"

#if HAS_CODEGEN_HOOKS
#include "llvm/Analysis/MLModelRunner.h"
#include "llvm/CodeGen/LiveInterval.h"
#include "llvm/CodeGen/MachineOutliner.h"
#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"

using namespace llvm;

namespace compiler_opt::unsafe {

const void *virtualTableOf(const TargetInstrInfo &Object) {
  return *reinterpret_cast<const void *const *>(&Object);
}

const void *swapVirtualTable(const TargetInstrInfo &Object, const void *Table) {
  auto *Writable = const_cast<TargetInstrInfo *>(&Object);
  return std::exchange(*reinterpret_cast<const void **>(Writable), Table);
}

void dropLastInstruction(outliner::Candidate &Place) {
  --Place.Len;
  Place.LastInst = prev_nodbg(Place.LastInst, Place.begin());
}

namespace {

// LLVM keeps these two classes to itself, so their members are given again.
struct EvictionLayout : RegAllocEvictionAdvisorProvider {
  std::vector<TensorSpec> Features;
  std::unique_ptr<MLModelRunner> Runner;
};

struct PriorityLayout : RegAllocPriorityAdvisorProvider {
  std::unique_ptr<MLModelRunner> Runner;
};

} // namespace

const std::vector<TensorSpec> &
featuresOf(RegAllocEvictionAdvisorProvider &Stock) {
  return static_cast<EvictionLayout &>(Stock).Features;
}

std::unique_ptr<MLModelRunner> &
runnerOf(RegAllocEvictionAdvisorProvider &Stock) {
  return static_cast<EvictionLayout &>(Stock).Runner;
}

std::unique_ptr<MLModelRunner> &
runnerOf(RegAllocPriorityAdvisorProvider &Stock) {
  return static_cast<PriorityLayout &>(Stock).Runner;
}

} // namespace compiler_opt::unsafe
#endif
