// On RISC-V, saves and restores registers through shared routines, as
// -msave-restore does. It adds weak copies of the routines, in case the build's
// libraries lack them.
//
//   addi sp, sp, -16; sw ra, 12(sp); sw s0, 8(sp)
//     =>   call t0, __riscv_save_1
#include "Passes/Passes.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace compiler_opt {

/// Routine N is for ra and N others. Those with frames of one size are the same
/// code. A frame is a multiple of 16 bytes, with ra in its highest word.
static std::string saveRoutines(unsigned WordBytes, bool IsCompressed) {
  const unsigned PerFrame = 16 / WordBytes;
  const char Width = WordBytes == 4 ? 'w' : 'd';
  std::string Text = ".option push\n";
  raw_string_ostream Out(Text);
  Out << (IsCompressed ? ".option arch, +zca\n" : "");
  auto Start = [&](StringRef Verb, unsigned First, unsigned End) {
    Out << formatv(
        ".pushsection "
        ".text,\"axG\",@progbits,compiler_opt.{0}.{1},comdat\n.p2align {2}\n",
        Verb, End, IsCompressed ? 1 : 2);
    for (unsigned Number = First; Number < End; ++Number)
      Out << formatv(".weak {0}\n.hidden {0}\n.type {0},@function\n{0}:\n",
                     formatv("__riscv_{0}_{1}", Verb, Number).str());
  };
  for (unsigned First = 0; First <= 12; First += PerFrame) {
    const unsigned End = std::min(First + PerFrame, 13u),
                   Bytes = (First + PerFrame) * WordBytes;
    auto Each = [&](char Verb) {
      for (unsigned Slot = 0; Slot < End; ++Slot)
        Out << formatv("{0}{1} {2}, {3}(sp)\n", Verb, Width,
                       Slot ? "s" + std::to_string(Slot - 1) : "ra",
                       Bytes - (Slot + 1) * WordBytes);
    };
    Start("save", First, End);
    Out << "addi sp, sp, -" << Bytes << "\n";
    Each('s');
    Out << "jr t0\n.popsection\n";
    Start("restore", First, End);
    Each('l');
    Out << "addi sp, sp, " << Bytes << "\nret\n.popsection\n";
  }
  return Text + ".option pop\n";
}

static void saveRestore(Module &M, ModuleAnalysisManager &, PassContext &) {
  const Triple Target(M.getTargetTriple());
  bool IsUsed = false, IsCompressed = true;
  for (Function &F : M) {
    const StringRef Features =
        F.getFnAttribute("target-features").getValueAsString();
    // RV32E aligns its stack otherwise, and has other routines.
    if (!Target.isRISCV() || !isPlainCode(F) || !mayDeepen(F) ||
        isCalledOften(F) || isInstrumented(F) ||
        is_contained(split(Features, ','), "+e") ||
        Features.contains("+save-restore"))
      continue;
    IsUsed = true, IsCompressed &= Features.contains("+zca") ||
                                   is_contained(split(Features, ','), "+c");
    F.addFnAttr(
        "target-features",
        (Features + (Features.empty() ? "" : ",") + "+save-restore").str());
  }
  if (IsUsed && !StringRef(M.getModuleInlineAsm()).contains("__riscv_save_") &&
      none_of(M, [](const Function &F) {
        return F.getName().starts_with("__riscv_save_");
      }))
    M.appendModuleInlineAsm(
        saveRoutines(Target.isArch64Bit() ? 8 : 4, IsCompressed));
}

static NamedPass SaveRestorePass("save-restore", Moment::AfterOptimizer,
                                 saveRestore);

} // namespace compiler_opt
