// Which functions we may change, and how a tuning recognises one.
#pragma once

#include "Speed/Heat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

/// At link time, only attributes tell how a function was compiled. clang gives
/// `optsize` to cold functions at every level.
inline bool isForSize(const llvm::Function &F) {
  return F.hasMinSize() ||
         (F.hasOptSize() && !F.hasFnAttribute(llvm::Attribute::Cold));
}

inline bool isThumb1(const llvm::Triple &Target) {
  return Target.getSubArch() == llvm::Triple::ARMSubArch_v6m ||
         Target.getSubArch() == llvm::Triple::ARMSubArch_v8m_baseline;
}

constexpr const char *LeftAlone = "compiler-opt-leave";

inline bool isOffLimits(const llvm::Function &F) {
  return F.hasOptNone() || F.hasFnAttribute(llvm::Attribute::Naked) ||
         F.hasFnAttribute(LeftAlone);
}

/// A search has seen that the link drops it, or places it by its own section.
constexpr const char *IsUnshared = "compiler-opt-unshared";
/// Or else that the link keeps it, and lets it lie anywhere.
constexpr const char *IsLinked = "compiler-opt-linked";
constexpr const char *KeepsFrame = "compiler-opt-keep-frame";

/// Whether we may make it need more stack.
inline bool mayDeepen(const llvm::Function &F) {
  return !F.hasFnAttribute(KeepsFrame);
}

/// The section that the source asks for, or none. clang itself puts the
/// constructors of globals in .text.startup.
inline llvm::StringRef namedSection(const llvm::GlobalObject &Global) {
  return Global.getSection() == ".text.startup" ? "" : Global.getSection();
}

/// For a direct call that inlining would move into another section.
inline const llvm::Function *calleeInOtherSection(const llvm::Instruction &I) {
  auto *Call = llvm::dyn_cast<llvm::CallBase>(&I);
  const llvm::Function *Callee = Call ? Call->getCalledFunction() : nullptr;
  return Callee && !Callee->isDeclaration() &&
                 namedSection(*Callee) != namedSection(*I.getFunction())
             ? Callee
             : nullptr;
}

inline bool isInterruptHandler(const llvm::Function &F) {
  return F.hasFnAttribute("interrupt") ||
         F.hasFnAttribute("no_caller_saved_registers") ||
         F.getCallingConv() == llvm::CallingConv::X86_INTR;
}

/// Each of these guards or patches returns and calls, in ways that an outlined
/// one would escape.
inline bool isInstrumented(const llvm::Function &F) {
  llvm::StringRef Features =
      F.getFnAttribute("target-features").getValueAsString();
  return F.hasFnAttribute(llvm::Attribute::FnRetThunkExtern) ||
         F.hasFnAttribute(llvm::Attribute::SpeculativeLoadHardening) ||
         F.hasFnAttribute("split-stack") ||
         F.hasFnAttribute("zero-call-used-regs") ||
         F.getParent()->getModuleFlag("kcfi") ||
         llvm::any_of(
             std::array{"+retpoline", "+lvi", "+harden-sls", "+seses"},
             [&](const char *Name) { return Features.contains(Name); });
}

/// Inline assembly and interrupt handlers count on details that we would
/// change. We may also add a call, which code in a section of its own may be
/// unable to make.
inline bool isPlainCode(const llvm::Function &F) {
  using namespace llvm;
  if (F.isDeclarationForLinker() || !F.hasName() || !isForSize(F) ||
      isOffLimits(F) || !namedSection(F).empty() || isInterruptHandler(F))
    return false;
  return none_of(instructions(F), [](const Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    return Call && Call->isInlineAsm();
  });
}

/// A function with a computed goto cannot be copied for a trial.
inline bool isSimpleCode(const llvm::Function &F) {
  return isPlainCode(F) && llvm::none_of(F, [](const llvm::BasicBlock &Block) {
           return Block.hasAddressTaken();
         });
}

inline bool takesSteps(const llvm::Function &F) {
  return isSimpleCode(F) && !F.hasFnAttribute(IsHot);
}

/// Less the numbers that LTO adds to the name of a static function.
inline llvm::StringRef unnumberedName(const llvm::Function &F) {
  llvm::StringRef Name = F.getName().split(".llvm.").first;
  auto [Stem, Suffix] = Name.rsplit('.');
  bool IsNumber = !Suffix.empty() && llvm::all_of(Suffix, llvm::isDigit);
  return IsNumber ? Stem : Name;
}

/// SplitMix64's finaliser, over two numbers.
inline uint64_t mixed(uint64_t First, uint64_t Second) {
  uint64_t Bits = First * 0x9E3779B97F4A7C15 + Second + 1;
  Bits = (Bits ^ Bits >> 30) * 0xBF58476D1CE4E5B9;
  Bits = (Bits ^ Bits >> 27) * 0x94D049BB133111EB;
  return Bits ^ Bits >> 31;
}

/// A checksum of the body's shape. It leaves out names and constants, so that a
/// line number that moves does not cost a function its steps.
inline uint32_t shapeOf(const llvm::Function &F) {
  uint64_t Sum = 0;
  for (const llvm::Instruction &I : llvm::instructions(F))
    if (!I.isDebugOrPseudoInst())
      Sum = mixed(Sum, I.getOpcode() << 16 | I.getNumOperands());
  return Sum;
}

/// Passes and the code generator follow the order of each value's uses, which
/// records its history. With that erased, a copy compiles as the original does.
inline void sortUses(llvm::Function &F) {
  using namespace llvm;
  DenseMap<const User *, unsigned> Places;
  for (Instruction &I : instructions(F))
    Places.try_emplace(&I, Places.size());
  auto Sort = [&](Value &V) {
    V.sortUseList([&](const Use &A, const Use &B) {
      return std::pair(Places.lookup(A.getUser()), A.getOperandNo()) >
             std::pair(Places.lookup(B.getUser()), B.getOperandNo());
    });
  };
  for_each(F.args(), Sort);
  for_each(F, Sort);
  for_each(instructions(F), Sort);
}

} // namespace compiler_opt
