// Which symbols the linker is sure to keep, because code that it keeps uses
// them.
#pragma once

#include "Passes/Passes.h"
#include "Support/Functions.h"
#include "Unsafe/Unsafe.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/Target/TargetMachine.h"

#include <set>

namespace compiler_opt {

/// An attribute of the functions that the search for such symbols starts from.
constexpr const char *SurelyKept = "compiler-opt-kept";

inline void markSurelyKept(llvm::Module &M, const PassContext &Context) {
  const bool HasOwnSections =
      unsafe::machineOf(Context.Builder)->getFunctionSections();
  // LTO has dropped what is dead. Without sections of their own, functions stay
  // or go together with what is outlined from them.
  for (llvm::Function &F : M)
    if (!F.isDeclaration() &&
        (Context.When >= Stage::ThinLink || F.getName() == "main" ||
         (F.hasFnAttribute(IsLinked) &&
          (!F.hasLocalLinkage() || F.hasAddressTaken())) ||
         !(HasOwnSections || F.hasComdat())))
      F.addFnAttr(SurelyKept);
}

class KeptSymbols {
public:
  using Names = std::set<llvm::StringRef>;

  KeptSymbols(const llvm::Module &M, const llvm::MachineModuleInfo &Code)
      : M(M), Code(Code) {
    std::vector<llvm::StringRef> Waiting;
    auto Keep = [&](llvm::StringRef Name) {
      if (Kept.insert(Name).second)
        Waiting.push_back(Name);
    };
    for (const llvm::Function &F : M)
      if (F.hasFnAttribute(SurelyKept))
        Keep(F.getName());
    while (!Waiting.empty()) {
      const llvm::MachineFunction *MF = codeOf(Waiting.back());
      Waiting.pop_back();
      if (MF)
        for (const llvm::MachineBasicBlock &Block : *MF)
          forEachSymbol(Block, Keep);
    }
  }

  bool contains(llvm::StringRef Name) const { return Kept.contains(Name); }

  /// The symbols that these instructions use and the linker might drop. An
  /// outlined function stands for those that it uses.
  template <typename Range> Names othersUsedBy(Range &Instructions) const {
    Names Others;
    forEachSymbol(Instructions, [&](llvm::StringRef Name) {
      const llvm::MachineFunction *MF = codeOf(Name);
      if (MF && MF->isOutlined())
        Others.merge(othersUsedBy(MF->front()));
      else if (!Kept.contains(Name))
        Others.insert(Name);
    });
    return Others;
  }

private:
  const llvm::MachineFunction *codeOf(llvm::StringRef Name) const {
    const llvm::Function *F = M.getFunction(Name);
    return F ? Code.getMachineFunction(*F) : nullptr;
  }

  template <typename Range>
  static void forEachSymbol(Range &Instructions,
                            llvm::function_ref<void(llvm::StringRef)> Visit) {
    for (const llvm::MachineInstr &I : Instructions)
      for (const llvm::MachineOperand &Operand : I.operands())
        if (Operand.isGlobal() && !I.isDebugInstr())
          Visit(Operand.getGlobal()->getName());
        else if (Operand.isSymbol() && !I.isInlineAsm())
          Visit(Operand.getSymbolName());
  }

  const llvm::Module &M;
  const llvm::MachineModuleInfo &Code;
  llvm::StringSet<> Kept;
};

} // namespace compiler_opt
