// Runs LLVM's machine outliner on x86-64, and answers its questions about the
// target. LLVM's own answers count instructions, not bytes, and rule out every
// call and every address. Ours follow those that it gives for AArch64.
#pragma once

#include "kept_symbols.h"
#include "llvm/Config/llvm-config.h"

#if LLVM_VERSION_MAJOR >= 22
#include "fragments.h"
#include "llvm/CodeGen/MachineOutliner.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/CGPassBuilderOption.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

namespace {

constexpr const char *MayBeOutlined = "compiler-opt-outline";

/// Tells the code generator, which comes next on this thread and is set up with
/// no module in sight.
thread_local bool IsOutlinerWanted;

/// A module with retpolines crashes LLVM if any outliner so much as runs.
void offerToOutliner(llvm::Module &M, bool IsLinking, bool HasOwnSections) {
  IsOutlinerWanted = llvm::none_of(M, isInstrumented);
  for (llvm::Function &F : M) {
    if (takesSteps(F) && !F.hasProfileData() &&
        !F.callsFunctionThatReturnsTwice())
      F.addFnAttr(MayBeOutlined);
    // LTO has dropped what is dead. Without sections of their own, functions
    // stay or go together with what is outlined from them.
    if (!F.isDeclaration() && (IsLinking || F.getName() == "main" ||
                               !(HasOwnSections || F.hasComdat())))
      F.addFnAttr(SurelyKept);
  }
}

#if LLVM_VERSION_MAJOR >= 22

/// What the passes before and after the outliner share. A code generator runs
/// on one thread.
struct OutlinerRun {
  OutlinerRun(llvm::Module &M, llvm::MachineModuleInfo &Code)
      : Isa(Code), Kept(M, Code) {}

  X86 Isa;
  KeptSymbols Kept;
  llvm::SmallPtrSet<const llvm::MachineFunction *, 32> Offered;
  /// The objects that give our answers for now, and their own virtual tables.
  llvm::DenseMap<const llvm::TargetInstrInfo *, const void *> Borrowed;
};
thread_local std::optional<OutlinerRun> ThisRun;

const void *&virtualTableOf(const llvm::TargetInstrInfo &Object) {
  return *reinterpret_cast<const void **>(
      const_cast<llvm::TargetInstrInfo *>(&Object));
}

/// The outliner takes no advisor, and the class that it asks is final. So while
/// it runs, objects of that class get the virtual table of this one, which has
/// no data of its own.
struct OutlinerAnswers : llvm::TargetInstrInfo {
  explicit OutlinerAnswers(const llvm::TargetRegisterInfo &Registers)
      : TargetInstrInfo(Registers) {}

  static void giveFor(const llvm::MachineFunction &MF) {
    const TargetInstrInfo &Own = *MF.getSubtarget().getInstrInfo();
    OutlinerAnswers Ours(Own.getRegisterInfo());
    if (ThisRun->Borrowed.try_emplace(&Own, virtualTableOf(Own)).second)
      virtualTableOf(Own) = virtualTableOf(Ours);
  }

  bool isFunctionSafeToOutlineFrom(llvm::MachineFunction &MF,
                                   bool) const override {
    return ThisRun->Offered.contains(&MF);
  }

  llvm::outliner::InstrType
  getOutliningTypeImpl(const llvm::MachineModuleInfo &,
                       llvm::MachineBasicBlock::iterator &At,
                       unsigned) const override {
    using llvm::outliner::InstrType;
    if (!ThisRun->Isa.canMove(*At))
      return InstrType::Illegal;
    // A call may only come last, as a jump. The callee then sees the stack and
    // the return address that it did before.
    return At->isCall() ? InstrType::LegalTerminator : InstrType::Legal;
  }

  std::optional<std::unique_ptr<llvm::outliner::OutlinedFunction>>
  getOutliningCandidateInfo(const llvm::MachineModuleInfo &,
                            std::vector<llvm::outliner::Candidate> &Places,
                            unsigned) const override {
    using namespace llvm;
    X86 &Isa = ThisRun->Isa;
    // Half of a pair that loads a constant cannot go alone.
    if (Isa.endsPair(Places.front().front()))
      return std::nullopt;
    if (Isa.startsPair(Places.front().back()))
      for (outliner::Candidate &Place : Places) {
        --Place.Len;
        Place.LastInst = prev_nodbg(Place.LastInst, Place.begin());
      }
    // A return adds a byte. A last jump is often shared, and then saves some.
    int Bytes = 0, Overhead = Places.front().back().isCall() ? -2 : 1;
    for (const MachineInstr &I : Places.front()) {
      Bytes += I.isMetaInstruction() ? 0 : Isa.bytesOf(I);
      Overhead += Isa.startsPair(I) ? X86::BytesToUnpair : 0;
    }
    // It may need a section, and so an unwind entry, of its own.
    if (Places.front().getMF()->getFunction().needsUnwindTableEntry() &&
        !ThisRun->Kept.othersUsedBy(Places.front()).empty())
      Overhead += X86::UnwindEntryBytes;
    for (outliner::Candidate &Place : Places)
      Place.setCallInfo(0, X86::CallBytes);
    return std::make_unique<outliner::OutlinedFunction>(Places, Bytes, Overhead,
                                                        0);
  }

  void
  buildOutlinedFrame(llvm::MachineBasicBlock &Body, llvm::MachineFunction &Made,
                     const llvm::outliner::OutlinedFunction &) const override {
    ThisRun->Isa.makeFunctionOf(Body);
    giveFor(Made); // It may be for another processor, and is asked next.
  }

  llvm::MachineBasicBlock::iterator
  insertOutlinedCall(llvm::Module &, llvm::MachineBasicBlock &Block,
                     llvm::MachineBasicBlock::iterator &At,
                     llvm::MachineFunction &Callee,
                     llvm::outliner::Candidate &Place) const override {
    // A backtrace shows the line of the call that was there.
    return At = ThisRun->Isa.insertCall(Block, At, Callee.getFunction(),
                                        Place.back().getDebugLoc());
  }
};

/// The same for functions that the linker will fold. Their repeats only seem to
/// be worth outlining.
llvm::hash_code foldingKey(const llvm::MachineFunction &MF) {
  llvm::hash_code Key(0);
  for (const llvm::MachineBasicBlock &Block : MF)
    for (const llvm::MachineInstr &I : Block) {
      if (I.isMetaInstruction())
        continue;
      Key = hash_combine(Key, I.getOpcode());
      for (const llvm::MachineOperand &Operand : I.explicit_operands())
        if (Operand.isReg() || Operand.isImm() || Operand.isGlobal())
          Key = hash_combine(Key, Operand);
    }
  return Key;
}

template <void (*Run)(llvm::Module &, llvm::MachineModuleInfo &)>
struct MachineModulePass : llvm::ModulePass {
  static inline char ID;
  MachineModulePass() : ModulePass(ID) {}

  void getAnalysisUsage(llvm::AnalysisUsage &Usage) const override {
    Usage.addRequired<llvm::MachineModuleInfoWrapperPass>();
    Usage.setPreservesAll();
  }

  bool runOnModule(llvm::Module &M) override {
    Run(M, getAnalysis<llvm::MachineModuleInfoWrapperPass>().getMMI());
    return true;
  }
};

/// For each repeat, LLVM's outliner goes through all the rest of its block. So
/// a long block is cut into short ones, which costs no instruction.
void cutLongBlocks(llvm::MachineFunction &MF, const X86 &Isa) {
  using namespace llvm;
  constexpr unsigned MostInstructions = 256;
  std::vector<MachineInstr *> Ends;
  for (MachineBasicBlock &Block : MF) {
    unsigned Count = 0;
    for (MachineInstr &I :
         make_range(Block.begin(), Block.getFirstTerminator()))
      if (!I.isMetaInstruction() && ++Count >= MostInstructions &&
          !Isa.startsPair(I)) {
        Ends.push_back(&I);
        Count = 0;
      }
  }
  // From the last, since a cut moves all that follows it.
  for (MachineInstr *End : reverse(Ends))
    End->getParent()->splitAt(*End);
}

void beforeOutliner(llvm::Module &M, llvm::MachineModuleInfo &Code) {
  using namespace llvm;
  OutlinerRun &Run = ThisRun.emplace(M, Code);
  std::map<size_t, SmallVector<MachineFunction *, 1>> Twins;
  for (Function &F : M)
    if (MachineFunction *MF = Code.getMachineFunction(F))
      // LLVM's own answer knows of the red zone, and of copies in other
      // objects.
      if (F.hasFnAttribute(MayBeOutlined) &&
          MF->getSubtarget().getInstrInfo()->isFunctionSafeToOutlineFrom(*MF,
                                                                         false))
        // lld folds no function that has an exception table.
        Twins[MF->getLandingPads().empty() ? foldingKey(*MF) : hash_value(MF)]
            .push_back(MF);
  for (auto &[Key, Functions] : Twins)
    if (Functions.size() == 1) {
      Run.Offered.insert(Functions.front());
      cutLongBlocks(*Functions.front(), Run.Isa);
    }
  for (Function &F : M)
    if (MachineFunction *MF = Code.getMachineFunction(F))
      OutlinerAnswers::giveFor(*MF);
}

void afterOutliner(llvm::Module &, llvm::MachineModuleInfo &) {
  for (auto [Object, OwnTable] : ThisRun->Borrowed)
    virtualTableOf(*Object) = OwnTable;
  ThisRun.reset();
}

void joinFragments(llvm::Module &M, llvm::MachineModuleInfo &Code) {
  Fragments(M, Code).join();
}

/// Call it before any code is generated. It is never freed, as LLVM may outlive
/// us.
void hookOutliner() {
  using namespace llvm;
  [[maybe_unused]] static auto *Once = new RegisterTargetPassConfigCallback(
      [](TargetMachine &Machine, PassManagerBase &, TargetPassConfig *Config) {
        const Triple &Target = Machine.getTargetTriple();
        if (!std::exchange(IsOutlinerWanted, false) || !Target.isX86_64() ||
            Target.isX32() || !Target.isOSBinFormatELF() ||
            Machine.getCodeModel() != CodeModel::Small)
          return;
        auto Add = [&](Pass *Next) {
          Config->insertPass(&MachineSanitizerBinaryMetadataID, Next);
        };
        // A later round finds what repeats before the calls of an earlier one.
        for (int Round = 0; Round < 2; ++Round) {
          Add(new MachineModulePass<beforeOutliner>);
          Add(createMachineOutlinerPass(RunOutliner::AlwaysOutline));
          Add(new MachineModulePass<afterOutliner>);
        }
        Add(new MachineModulePass<joinFragments>);
      });
}

#else

void hookOutliner() {}

#endif

} // namespace
