// Our own outliner for Thumb, RISC-V and AArch64. It moves each repeated run of
// instructions into one piece, priced in bytes of the linked program.
//
//   f: mov r0, r4; movs r1, #9; bl put           f: bl piece
//   g: movs r1, #9; mov r0, r5; bl put     =>    g: bl piece
//   put: ...                                 piece: mov r0, r4; movs r1, #9
//                                              put: ...
//
//   1. Frames.h and Matcher.h make more code repeat.
//   2. Order.h brings callers and callees together.
//   3. In a few rounds, Planner.h chooses pieces and Rewriter.h makes them. A
//      later round finds what repeats before the calls of an earlier one.
//   4. LLVM's own outliner takes what is left, where it has one.
//   5. Pools.h and Jumps.h save what the final layout allows.
//
// `opt` only marks the functions. The work is done by `llc`, with the plugin.
#include "Outline/KeptSymbols.h"
#include "Passes/Passes.h"
#include "Steps/Steps.h"

#if HAS_CODEGEN_HOOKS
#include "Outline/MachineModulePass.h"
#include "Share/Frames.h"
#include "Share/Jumps.h"
#include "Share/Matcher.h"
#include "Share/Order.h"
#include "Share/Rewriter.h"

namespace compiler_opt::share {
namespace {

/// These guard or patch a function's entry, returns and calls.
bool isGuarded(const Function &F) {
  const StringRef Features =
      F.getFnAttribute("target-features").getValueAsString();
  return isInstrumented(F) || F.hasFnAttribute(Attribute::ShadowCallStack) ||
         F.hasPrefixData() || F.hasPrologueData() ||
         F.hasMetadata(LLVMContext::MD_func_sanitize) ||
         Features.contains("+experimental-zicfi") ||
         Features.contains("+zicfi") ||
         any_of(std::array{"sign-return-address", "branch-target-enforcement",
                           "ptrauth-returns", "cmse_nonsecure_entry",
                           "patchable-function-entry",
                           "patchable-function-prefix", "function-instrument",
                           "xray-instruction-threshold",
                           "instrument-function-entry-inlined", "nooutline"},
                [&](const char *Name) { return F.hasFnAttribute(Name); });
}

bool hasUsualConvention(const Function &F) {
  using namespace CallingConv;
  return is_contained<unsigned>({C, Fast, ARM_AAPCS, ARM_AAPCS_VFP},
                                F.getCallingConv());
}

void offerForSharing(Module &M, ModuleAnalysisManager &Analyses,
                     PassContext &Context) {
  for (Function &F : M)
    if (isPlainCode(F) && !F.hasFnAttribute(IsUnshared) && !isGuarded(F) &&
        hasUsualConvention(F) && !F.callsFunctionThatReturnsTwice() &&
        // The linker may take another object's copy.
        !(F.isWeakForLinker() && Context.When == Stage::Compile)) {
      F.addFnAttr(MayShare);
      // These would mix the code that repeats with the code around it.
      applySteps(F, {"skip:postmisched", "skip:post-RA-sched"}, Context.Builder,
                 functionAnalyses(M, Analyses));
    }
  markSurelyKept(M, Context);
}

void allowFrames(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (isPlainCode(F) && mayDeepen(F))
      F.addFnAttr(MayDeepen);
}

NamedPass ShareCodePass("share-code", Moment::AfterOptimizer, offerForSharing);
NamedPass ShareCallsPass("share-calls", Moment::AfterOptimizer, allowFrames);

void makePieces(Module &M, MachineModuleInfo &Code) {
  constexpr int Rounds = 3;
  Program Whole(M, Code);
  if (!Whole.Processor)
    return;
  Whole.choose();
  const Prices OfSpeed(M, Code);
  for (MachineFunction *MF : Whole.Functions) {
    Function &F = MF->getFunction();
    if (!isCalledOften(F))
      Frame(*MF, *Whole.Processor).split();
    // LLVM's own outliner cannot tell the hot blocks from the cold.
    if (F.hasFnAttribute(IsHot))
      F.addFnAttr("nooutline");
  }
  Matcher(Whole).run();
  orderFunctions(Whole);
  for (int Round = 0; Round < Rounds; ++Round) {
    Text All(Whole);
    const std::vector<Piece> Pieces = Planner(Whole, All, OfSpeed).run();
    Rewriter Writer(Whole, All);
    for (const Piece &Each : Pieces)
      Writer.apply(Each);
    if (Pieces.empty())
      break;
  }
  orderFunctions(Whole);
}

void finishLayout(Module &M, MachineModuleInfo &Code) {
  const Program Whole(M, Code);
  if (!Whole.Processor)
    return;
  if (M.getTargetTriple().isThumb() || M.getTargetTriple().isARM())
    Pools(Whole).share();
  dropJumpsToNext(Whole);
  if (!Whole.Processor->HasFarJump)
    shortenJumpsToTails(Whole);
}

thread_local bool IsSharingWanted;

CodeGeneratorHook SharingHook([](Module &M) {
  IsSharingWanted = isAskedFor(M, MayShare);
});

void addSharing(TargetMachine &Machine, PassManagerBase &,
                TargetPassConfig *Config) {
  const Triple &Target = Machine.getTargetTriple();
  if (!std::exchange(IsSharingWanted, false) || !Target.isOSBinFormatELF() ||
      Machine.getCodeModel() == CodeModel::Large ||
      Machine.Options.EnableIPRA ||
      Machine.getOptLevel() == CodeGenOptLevel::None ||
      !Machine.Options.UniqueSectionNames)
    return;
  // On AArch64, what mends the errata of processors must still come later.
  const auto [Early, Late] =
      Target.isAArch64()
          ? std::pair("patchable-function", "aarch64-jump-tables")
      : Target.isRISCV()
          ? std::pair("machine-sanmd", "riscv-expand-atomic-pseudo")
          : std::pair("machine-sanmd", "arm-cp-islands");
  if (Target.isAArch64() || Target.isRISCV() || Target.isARM() ||
      Target.isThumb()) {
    insertAfter(*Config, Early, new MachineModulePass<makePieces>);
    insertAfter(*Config, Late, new MachineModulePass<finishLayout>);
  }
}

/// It is never freed, as LLVM may outlive us.
[[maybe_unused]] auto *SharingCallback =
    new RegisterTargetPassConfigCallback(addSharing);

} // namespace
} // namespace compiler_opt::share

#endif
