// Finds the functions that a linker would fold into one. Their repeats only
// seem to be worth sharing, and a change to one of them would part them.
#pragma once

#include "Share/Listing.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineModuleInfo.h"

namespace compiler_opt::share {

inline DenseSet<const Function *> findTwins(const Module &M,
                                            const MachineModuleInfo &Code) {
  struct Body {
    uint64_t Sum = 0;
    std::vector<const Function *> Named;
  };
  DenseMap<const Function *, Body> Bodies;
  for (const Function &F : M) {
    const MachineFunction *MF = Code.getMachineFunction(F);
    if (!MF)
      continue;
    Body &Own = Bodies[&F];
    auto Add = [&](uint64_t Part) { Own.Sum = mixed(Own.Sum, Part); };
    auto AddName = [&](const Constant *Named) {
      if (auto *Other = dyn_cast<Function>(Named);
          Other && Code.getMachineFunction(*Other))
        Own.Named.push_back(Other);
      else
        Add(uintptr_t(Named));
    };
    for (const MachineBasicBlock &Block : *MF)
      for (const MachineInstr &I : Block) {
        if (I.isMetaInstruction())
          continue;
        Add(I.getOpcode());
        for (const MachineOperand &Operand : I.explicit_operands())
          if (Operand.isGlobal())
            AddName(Operand.getGlobal()), Add(Operand.getOffset());
          else
            Add(Operand.isReg() ? Operand.getReg().id() : checksumOf(Operand));
      }
    for (const auto &Entry : MF->getConstantPool()->getConstants())
      if (!Entry.isMachineConstantPoolEntry())
        AddName(Entry.Val.ConstVal);
    // lld folds no function that has an exception table.
    if (!MF->getLandingPads().empty())
      Add(uintptr_t(MF));
  }
  // Twins name the same functions, or twins of each other.
  DenseMap<const Function *, uint64_t> Sums;
  for (int Depth = 0; Depth < 4; ++Depth) {
    const auto Earlier = Sums;
    for (const auto &[F, Own] : Bodies) {
      uint64_t &Sum = Sums[F] = Own.Sum;
      for (const Function *Other : Own.Named)
        Sum = mixed(Sum, Earlier.lookup(Other));
    }
  }
  std::map<uint64_t, unsigned> Counts;
  for (auto [F, Sum] : Sums)
    ++Counts[Sum];
  DenseSet<const Function *> Twins;
  for (auto [F, Sum] : Sums)
    if (Counts[Sum] > 1)
      Twins.insert(F);
  return Twins;
}

} // namespace compiler_opt::share
