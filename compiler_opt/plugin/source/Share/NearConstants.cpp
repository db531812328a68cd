// On AArch64, takes the address of a constant or a function in one instruction,
// as -mcmodel=tiny does. Variables may still lie anywhere. The link fails if
// the code and the constants span more than a megabyte.
//
//   adrp x0, text; add x0, x0, :lo12:text   =>   adr x0, text
//
// `opt` only marks the functions. The work is done by `llc`, with the plugin.
#include "Passes/Passes.h"
#include "Steps/Steps.h"

#if HAS_CODEGEN_HOOKS
#include "Outline/MachineModulePass.h"
#include "Share/AArch64.h"
#include "Share/Listing.h"

namespace compiler_opt::share {
namespace {

constexpr const char *HasNearConstants = "compiler-opt-near-constants";

void markNearConstants(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (isPlainCode(F))
      F.addFnAttr(HasNearConstants);
}

NamedPass NearConstantsPass("near-constants", Moment::AfterOptimizer,
                            markNearConstants);

bool isBesideCode(const MachineOperand &Operand) {
  if (!Operand.isGlobal())
    return Operand.isCPI() || Operand.isJTI();
  auto *Object = dyn_cast<GlobalObject>(Operand.getGlobal());
  auto *Data = dyn_cast_or_null<GlobalVariable>(Object);
  return Object && Object->hasLocalLinkage() && !Object->hasSection() &&
         !Object->isTagged() &&
         (!Data || (Data->isConstant() && !Data->isThreadLocal()));
}

/// Whether the second of a pair is the only reader of the first one's page.
bool usesPage(const Row &Page, const Row &User) {
  const MachineInstr &First = *Page.I, &Second = *User.I;
  if (Second.getNumExplicitOperands() < 3 || !Second.getOperand(1).isReg() ||
      Second.getOperand(1).getReg() != First.getOperand(0).getReg() ||
      Page.Defs & User.LiveAfter & ~User.Defs)
    return false;
  MachineOperand High = First.getOperand(1), Low = Second.getOperand(2);
  if (!isBesideCode(High) || !isBesideCode(Low))
    return false;
  High.setTargetFlags(0), Low.setTargetFlags(0);
  return High.isIdenticalTo(Low);
}

void shortenAddresses(Module &M, MachineModuleInfo &Code) {
  std::optional<AArch64> Processor;
  for (Function &F : M) {
    MachineFunction *MF = Code.getMachineFunction(F);
    if (!MF || !F.hasFnAttribute(HasNearConstants))
      continue;
    if (!Processor)
      Processor.emplace(*MF);
    const Listing All(*MF, *Processor);
    for (size_t At = 0; At + 1 < All.Rows.size(); ++At) {
      const Row &Page = All.Rows[At], &User = All.Rows[At + 1];
      if (Processor->nameOf(*Page.I) == "ADRP" &&
          Page.I->getParent() == User.I->getParent() && usesPage(Page, User) &&
          Processor->shortenAddress(*Page.I, *User.I))
        ++At;
    }
  }
}

thread_local bool AreNearConstantsWanted;

CodeGeneratorHook NearConstantsHook([](Module &M) {
  AreNearConstantsWanted =
      M.getTargetTriple().isAArch64() && isAskedFor(M, HasNearConstants);
});

/// It is never freed, as LLVM may outlive us.
[[maybe_unused]] auto *NearConstantsCallback =
    new RegisterTargetPassConfigCallback([](TargetMachine &Machine,
                                            PassManagerBase &,
                                            TargetPassConfig *Config) {
      // Here the two are still neighbours.
      if (std::exchange(AreNearConstantsWanted, false) &&
          Machine.getCodeModel() == CodeModel::Small)
        insertAfter(*Config, "aarch64-expand-pseudo",
                    new MachineModulePass<shortenAddresses>);
    });

} // namespace
} // namespace compiler_opt::share

#endif
