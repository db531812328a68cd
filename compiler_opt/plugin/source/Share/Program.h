// The functions whose code may be shared, and where they lie.
#pragma once

#include "Outline/KeptSymbols.h"
#include "Share/AArch64.h"
#include "Share/RiscV.h"
#include "Share/Thumb.h"
#include "Share/Twins.h"

namespace compiler_opt::share {

// Attributes of functions.
constexpr const char *MayShare = "compiler-opt-share";
/// It may call pieces that have frames of their own.
constexpr const char *MayDeepen = "compiler-opt-share-calls";
/// We choose its place, and its neighbours in its section.
constexpr const char *Movable = "compiler-opt-movable";
/// It must stay just before the next function.
constexpr const char *Attached = "compiler-opt-attached";
/// A piece, and one that ends its caller and so never returns to it.
constexpr const char *IsPiece = "compiler-opt-piece";
constexpr const char *IsTail = "compiler-opt-tail";

constexpr const char *CommonSection = ".text.compiler_opt";

inline Function &following(Function &F) { return *std::next(F.getIterator()); }

inline bool hasAttachedBefore(const Function &F) {
  return F.getIterator() != F.getParent()->begin() &&
         std::prev(F.getIterator())->hasFnAttribute(Attached);
}

/// The first of the functions that must stay together with this one.
inline Function &firstAttachedTo(Function &F) {
  auto First = F.getIterator();
  while (hasAttachedBefore(*First))
    --First;
  return *First;
}

class Program {
public:
  Program(Module &M, MachineModuleInfo &Code) : M(M), Code(Code) {
    // A piece is assembled for one processor, so the commonest is taken.
    std::map<std::string, std::vector<MachineFunction *>> ByProcessor;
    for (Function &F : M)
      if (MachineFunction *MF = Code.getMachineFunction(F))
        if (F.hasFnAttribute(MayShare) && isUnderstood(*MF))
          ByProcessor[processorOf(F)].push_back(MF);
    for (auto &[Name, Group] : ByProcessor)
      if (Group.size() > Functions.size())
        Functions = Group;
    if (Functions.empty())
      return;
    const Triple &Target = M.getTargetTriple();
    if (Target.isRISCV())
      Processor = std::make_unique<RiscV>(*Functions.front());
    else if (Target.isAArch64())
      Processor = std::make_unique<AArch64>(*Functions.front());
    else
      Processor = std::make_unique<Thumb>(*Functions.front());
  }

  /// Settles which functions take part. Call it once, before any other change.
  void choose() {
    const DenseSet<const Function *> Twins = findTwins(M, Code);
    erase_if(Functions, [&](MachineFunction *MF) {
      return Twins.contains(&MF->getFunction());
    });
    for (Function &F : M)
      F.removeFnAttr(MayShare);
    SmallVector<GlobalValue *> Retained;
    collectUsedGlobalVariables(M, Retained, /*CompilerUsed=*/false);
    const SmallPtrSet<GlobalValue *, 8> IsRetained(llvm::from_range, Retained);
    const KeptSymbols Kept(M, Code);
    for (MachineFunction *MF : Functions) {
      Function &F = MF->getFunction();
      F.addFnAttr(MayShare);
      const bool MayLeaveSection =
          F.hasLocalLinkage() ||
          (F.hasFnAttribute(IsLinked) && F.hasExternalLinkage());
      // Without sections, a script may count on what comes first in the file.
      if (!(hasSections() ? MayLeaveSection : MF != Functions.front()) ||
          F.hasComdat() || F.hasSection() || F.getSectionPrefix() ||
          IsRetained.contains(&F))
        continue;
      F.addFnAttr(Movable);
      if (hasSections())
        F.setSection(Kept.contains(F.getName()) ? CommonSection
                                                : ownSection(F));
    }
  }

  bool hasSections() const { return Code.getTarget().getFunctionSections(); }

  static std::string ownSection(const Function &F) {
    return (".text." + F.getName()).str();
  }

  /// Whether it lies in the one section whose order we know.
  bool isCommon(const Function &F) const {
    return F.hasFnAttribute(Movable) &&
           (!hasSections() || F.getSection() == CommonSection);
  }

  /// The function that a call or a jump is sure to reach, if we can move it.
  Function *movableTarget(const MachineInstr &I) const {
    if (!I.isCall())
      return nullptr;
    for (const MachineOperand &Operand : I.explicit_operands())
      if (Operand.isGlobal() && !Operand.getOffset())
        if (auto *F = dyn_cast<Function>(Operand.getGlobal()))
          if (F->hasLocalLinkage() && F->hasFnAttribute(Movable))
            return const_cast<Function *>(F);
    return nullptr;
  }

  MachineFunction &codeOf(const Function &F) const {
    return *Code.getMachineFunction(F);
  }

  /// In their order.
  std::vector<Function *> common() const {
    std::vector<Function *> Found;
    for (Function &F : M)
      if (isCommon(F))
        Found.push_back(&F);
    return Found;
  }

  Module &M;
  MachineModuleInfo &Code;
  std::vector<MachineFunction *> Functions;
  std::unique_ptr<Isa> Processor;

private:
  static std::string processorOf(const Function &F) {
    SmallVector<StringRef> Features;
    F.getFnAttribute("target-features").getValueAsString().split(Features, ',');
    erase_if(Features, [](StringRef Each) {
      return Each.starts_with("-") || Each == "+save-restore";
    });
    return F.getFnAttribute("target-cpu").getValueAsString().str() +
           join(Features, ",");
  }

  bool isUnderstood(const MachineFunction &MF) const {
    const Triple &Target = M.getTargetTriple();
    const TargetSubtargetInfo &Has = MF.getSubtarget();
    if (Target.isARM() || Target.isThumb())
      if (!Has.checkFeatures("+thumb-mode,+v6m") ||
          Has.checkFeatures("+long-calls"))
        return false;
    // Loops that LLVM has yet to turn into hardware's hold on to lr.
    const TargetInstrInfo &Info = *Has.getInstrInfo();
    return none_of(MF, [&](const MachineBasicBlock &Block) {
      return any_of(Block, [&](const MachineInstr &I) {
        StringRef Name = Info.getName(I.getOpcode());
        return Name.contains("LoopStart") || Name.starts_with("MVE_") ||
               Name.contains("NS") && I.isCall() || I.isBundle();
      });
    });
  }
};

} // namespace compiler_opt::share
