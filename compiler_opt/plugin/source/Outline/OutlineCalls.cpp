// Runs LLVM's machine outliner on x86-64, and answers its questions about the
// target. LLVM's own answers count instructions, not bytes, and rule out every
// call and every address. A repeated run that ends in a call becomes a call of
// one copy, which jumps to the callee. So the callee sees the frame that it did
// before.
//
//   f: mov $7, %esi; mov $9, %edx; call put       f: call piece
//   g: mov $7, %esi; mov $9, %edx; call put  =>   g: call piece
//                                             piece: mov $7, %esi; mov $9, %edx
//                                                    jmp put
//
// `opt` only marks the functions. The work is done by `llc`, with the plugin.
#include "Outline/KeptSymbols.h"
#include "Passes/Passes.h"
#include "Steps/Shards.h"
#include "llvm/Target/TargetMachine.h"

#if HAS_CODEGEN_HOOKS
#include "Outline/MachineModulePass.h"
#include "Outline/Pieces.h"
#include "Speed/Prices.h"
#include "llvm/CodeGen/MachineOutliner.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/CGPassBuilderOption.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

namespace compiler_opt {
namespace {

constexpr const char *MayBeOutlined = "compiler-opt-outline";

void offerToOutliner(Module &M, ModuleAnalysisManager &, PassContext &Context) {
  // A module with retpolines crashes LLVM if any outliner so much as runs.
  if (any_of(M, isInstrumented))
    return;
  for (Function &F : M)
    if (isSimpleCode(F) && !F.hasProfileData() &&
        !F.callsFunctionThatReturnsTwice())
      F.addFnAttr(MayBeOutlined);
  markSurelyKept(M, Context);
}

NamedPass OutlineCallsPass("outline-calls", Moment::AfterOptimizer,
                           offerToOutliner);

#if HAS_CODEGEN_HOOKS

/// What the passes before and after the outliner share. A code generator runs
/// on one thread.
struct OutlinerRun {
  OutlinerRun(Module &M, MachineModuleInfo &Code) : Isa(Code), Kept(M, Code) {}

  X86 Isa;
  KeptSymbols Kept;
  SmallPtrSet<const MachineFunction *, 32> Offered;
  /// The objects that give our answers for now, and their own virtual tables.
  DenseMap<const TargetInstrInfo *, const void *> Borrowed;
};
thread_local std::optional<OutlinerRun> ThisRun;
/// These last through both rounds.
thread_local std::optional<Prices> OfSpeed;

/// The outliner takes no advisor, and the class that it asks is final. So while
/// it runs, objects of that class get the virtual table of this one, which has
/// no data of its own.
struct OutlinerAnswers : TargetInstrInfo {
  explicit OutlinerAnswers(const TargetRegisterInfo &Registers)
      : TargetInstrInfo(Registers) {}

  static void giveFor(const MachineFunction &MF) {
    const TargetInstrInfo &Own = *MF.getSubtarget().getInstrInfo();
    OutlinerAnswers Ours(Own.getRegisterInfo());
    if (!ThisRun->Borrowed.contains(&Own))
      ThisRun->Borrowed[&Own] =
          unsafe::swapVirtualTable(Own, unsafe::virtualTableOf(Ours));
  }

  bool isFunctionSafeToOutlineFrom(MachineFunction &MF, bool) const override {
    return ThisRun->Offered.contains(&MF);
  }

  outliner::InstrType getOutliningTypeImpl(const MachineModuleInfo &,
                                           MachineBasicBlock::iterator &At,
                                           unsigned) const override {
    using outliner::InstrType;
    if (!ThisRun->Isa.canMove(*At))
      return InstrType::Illegal;
    // A call may only come last, as a jump. The callee then sees the stack and
    // the return address that it did before.
    return At->isCall() ? InstrType::LegalTerminator : InstrType::Legal;
  }

  std::optional<std::unique_ptr<outliner::OutlinedFunction>>
  getOutliningCandidateInfo(const MachineModuleInfo &,
                            std::vector<outliner::Candidate> &Places,
                            unsigned) const override {
    X86 &Isa = ThisRun->Isa;
    // Half of a pair that loads a constant cannot go alone.
    if (Isa.endsPair(Places.front().front()))
      return std::nullopt;
    if (Isa.startsPair(Places.front().back()))
      for (outliner::Candidate &Place : Places)
        unsafe::dropLastInstruction(Place);
    // A return adds a byte. A last jump is often shared, and then saves some.
    int Bytes = 0, Overhead = Places.front().back().isCall() ? -2 : 1;
    for (const MachineInstr &I : Places.front()) {
      Bytes += I.isMetaInstruction() ? 0 : Isa.bytesOf(I);
      Overhead += Isa.startsPair(I) ? X86::BytesToUnpair : 0;
    }
    const int Added = Places.front().back().isCall() ? 1 : 2;
    erase_if(Places, [&](outliner::Candidate &Place) {
      const int Price = OfSpeed->of(*Place.getMBB(), Added);
      return Price && Bytes - int(X86::CallBytes) <= Price;
    });
    if (Places.size() < 2)
      return std::nullopt;
    // It may need a section, and so an unwind entry, of its own.
    if (Places.front().getMF()->getFunction().needsUnwindTableEntry() &&
        !ThisRun->Kept.othersUsedBy(Places.front()).empty())
      Overhead += X86::UnwindEntryBytes;
    for (outliner::Candidate &Place : Places)
      Place.setCallInfo(0, X86::CallBytes);
    return std::make_unique<outliner::OutlinedFunction>(Places, Bytes, Overhead,
                                                        0);
  }

  void buildOutlinedFrame(MachineBasicBlock &Body, MachineFunction &Made,
                          const outliner::OutlinedFunction &) const override {
    ThisRun->Isa.makeFunctionOf(Body);
    giveFor(Made); // It may be for another processor, and is asked next.
  }

  MachineBasicBlock::iterator
  insertOutlinedCall(Module &, MachineBasicBlock &Block,
                     MachineBasicBlock::iterator &At, MachineFunction &Callee,
                     outliner::Candidate &Place) const override {
    // A backtrace shows the line of the call that was there.
    return At = ThisRun->Isa.insertCall(Block, At, Callee.getFunction(),
                                        Place.back().getDebugLoc());
  }
};

/// The same for functions that the linker will fold. Their repeats only seem to
/// be worth outlining.
hash_code foldingKey(const MachineFunction &MF) {
  hash_code Key(0);
  for (const MachineBasicBlock &Block : MF)
    for (const MachineInstr &I : Block) {
      if (I.isMetaInstruction())
        continue;
      Key = hash_combine(Key, I.getOpcode());
      for (const MachineOperand &Operand : I.explicit_operands())
        if (Operand.isReg() || Operand.isImm() || Operand.isGlobal())
          Key = hash_combine(Key, Operand);
    }
  return Key;
}

/// For each repeat, LLVM's outliner goes through all the rest of its block. So
/// a long block is cut into short ones, which costs no instruction.
void cutLongBlocks(MachineFunction &MF, const X86 &Isa) {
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
    OfSpeed->noteSplit(*End->getParent(), *End->getParent()->splitAt(*End));
}

void beforeOutliner(Module &M, MachineModuleInfo &Code) {
  OutlinerRun &Run = ThisRun.emplace(M, Code);
  if (!OfSpeed)
    OfSpeed.emplace(M, Code);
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

void afterOutliner(Module &, MachineModuleInfo &) {
  for (auto [Object, OwnTable] : ThisRun->Borrowed)
    unsafe::swapVirtualTable(*Object, OwnTable);
  ThisRun.reset();
}

void joinPieces(Module &M, MachineModuleInfo &Code) {
  Pieces(M, Code).join();
  OfSpeed.reset();
}

thread_local bool IsOutlinerWanted;

CodeGeneratorHook OutlinerHook([](Module &M) {
  IsOutlinerWanted = isAskedFor(M, MayBeOutlined);
});

void addOutliner(TargetMachine &Machine, PassManagerBase &,
                 TargetPassConfig *Config) {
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
  Add(new MachineModulePass<joinPieces>);
}

/// It is never freed, as LLVM may outlive us.
[[maybe_unused]] auto *OutlinerCallback =
    new RegisterTargetPassConfigCallback(addOutliner);

#endif

} // namespace
} // namespace compiler_opt
