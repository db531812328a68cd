// Makes a function of each planned piece, and has its sites use it.
#pragma once

#include "Share/Planner.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/MC/MCContext.h"

namespace compiler_opt::share {

class Rewriter {
public:
  Rewriter(const Program &Whole, const Text &Code)
      : Whole(Whole), Processor(*Whole.Processor), Code(Code) {}

  void apply(const Piece &Planned) {
    ArrayRef<Item> Model = itemsAt(Planned.Sites.front(), Planned);
    Function &F = declare(Planned);
    fill(F, Planned, Model);
    for (unsigned Start : Planned.Sites)
      replace(itemsAt(Start, Planned), F, Planned.Kind);
  }

private:
  ArrayRef<Item> itemsAt(unsigned Start, const Piece &Planned) const {
    return ArrayRef(Code.Items).slice(Start, Planned.Length);
  }

  static auto instructionsOf(ArrayRef<Item> Run) {
    return make_range(Place(Run.front().First),
                      std::next(Place(Run.back().Last)));
  }

  Function &declare(const Piece &Planned) {
    LLVMContext &Context = Whole.M.getContext();
    Function &F = *Function::Create(
        FunctionType::get(Type::getVoidTy(Context), false),
        GlobalValue::InternalLinkage, "compiler_opt.outlined", Whole.M);
    IRBuilder<>(BasicBlock::Create(Context, "", &F)).CreateRetVoid();
    F.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
    for (auto Kind :
         {Attribute::MinSize, Attribute::OptimizeForSize, Attribute::NoUnwind})
      F.addFnAttr(Kind);
    for (const char *Name : {"nooutline", MayShare, Movable, IsPiece})
      F.addFnAttr(Name);
    if (Planned.Kind == Way::Tail)
      F.addFnAttr(IsTail);
    bool IsKept = false;
    for (unsigned Start : Planned.Sites) {
      const Text::Member &Home = Code.Functions[Code.Items[Start].Home];
      IsKept |= Home.IsCommon;
      if (passesException(Planned.Kind, *itemsAt(Start, Planned).back().Last,
                          *Home.F))
        F.removeFnAttr(Attribute::NoUnwind);
      F.setUWTableKind(std::max(F.getUWTableKind(), Home.F->getUWTableKind()));
      for (const char *Name : {"target-cpu", "target-features"})
        if (Start == Planned.Sites.front() && Home.F->hasFnAttribute(Name))
          F.addFnAttr(Home.F->getFnAttribute(Name));
    }
    if (Planned.Before) {
      F.removeFromParent();
      Whole.M.getFunctionList().insert(
          firstAttachedTo(*Planned.Before).getIterator(), &F);
      F.setSection(Planned.Before->getSection());
    } else if (Whole.hasSections()) {
      F.setSection(IsKept ? CommonSection : Program::ownSection(F));
    }
    if (Planned.IsAttached)
      F.addFnAttr(Attached);
    return F;
  }

  void fill(Function &F, const Piece &Planned, ArrayRef<Item> Model) {
    MachineFunction &MF = Whole.Code.getOrCreateMachineFunction(F);
    MF.getProperties().setNoPHIs().setNoVRegs().resetIsSSA();
    // It reads whatever its callers hold in registers.
    MF.getRegInfo().invalidateLiveness();
    MF.getRegInfo().freezeReservedRegs();
    MachineBasicBlock &Body = *MF.CreateMachineBasicBlock();
    MF.push_back(&Body);

    const MachineInstr &Last = *Model.back().Last;
    const bool EndsFrame =
        Planned.Kind == Way::Tail && any_of(instructionsOf(Model), isOfFrame);
    if (EndsFrame)
      copyFrameRules(*Model.front().First, Body);
    Registers Written = 0;
    for (const Item &Each : Model) {
      Written |= Each.Written;
      if (Each.NeedsStack || Each.Named & Processor.StackPointer)
        F.addFnAttr(UsesStack);
    }
    for (const MachineInstr &I : instructionsOf(Model))
      if (I.isCFIInstruction()
              ? EndsFrame
              : isListed(I) && !(Planned.Kind == Way::Jumps && &I == &Last))
        copy(I, Body);
    switch (Planned.Kind) {
    case Way::Returns:
      return Processor.addReturn(Body, Processor.Link);
    case Way::ReturnsByOtherLink:
      return Processor.addReturn(Body, Processor.OtherLink);
    case Way::HasFrame:
      for (MachineInstr &I : Body)
        if (std::optional<int> Offset = Processor.stackOffsetOf(I))
          Processor.setStackOffset(I, *Offset + Processor.FrameDepth);
      return Processor.addFrame(Body, Written);
    case Way::Jumps:
      if (Planned.IsAttached)
        Processor.addJump(Body, Body.end(), {}, Processor.targetOf(Last));
      else
        Processor.addFarJump(Body, Last);
      return;
    case Way::Tail:
      return;
    }
  }

  /// A tail runs in its function's frame, and debuggers must know that frame.
  void copyFrameRules(const MachineInstr &Start, MachineBasicBlock &Body) {
    for (const MachineBasicBlock &Block : *Start.getMF())
      for (const MachineInstr &I : Block)
        if (I.isCFIInstruction() && I.getFlag(MachineInstr::FrameSetup))
          copy(I, Body);
    for (const MachineInstr &I :
         make_range(Start.getParent()->instr_begin(), Start.getIterator()))
      if (I.isCFIInstruction() && I.getFlag(MachineInstr::FrameDestroy))
        copy(I, Body);
  }

  /// Leaves out all that belongs to the instruction's own function.
  void copy(const MachineInstr &I, MachineBasicBlock &Body) {
    MachineFunction &MF = *Body.getParent();
    MachineInstrBuilder Copy(
        MF, MF.CreateMachineInstr(I.getDesc(), {}, /*NoImplicit=*/true));
    Body.push_back(Copy);
    if (I.getPreInstrSymbol())
      Copy->setPreInstrSymbol(MF, Label = MF.getContext().createTempSymbol());
    for (const MachineOperand &Operand : I.operands())
      if (Operand.isCFIIndex())
        Copy.addCFIIndex(MF.addFrameInst(
            I.getMF()->getFrameInstructions()[Operand.getCFIIndex()]));
      else if (Operand.isCPI())
        Copy.addConstantPoolIndex(MF.getConstantPool()->getConstantPoolIndex(
            Processor.literalOf(I), Align(4)));
      else if (Operand.isSymbol())
        Copy.addExternalSymbol(
            MF.createExternalSymbolName(Operand.getSymbolName()),
            Operand.getTargetFlags());
      else if (Operand.isMCSymbol())
        Copy.addSym(Label, Operand.getTargetFlags());
      else if (!Operand.isRegMask())
        Copy.add(Operand);
    Copy->clearKillInfo();
    // A piece may reserve a frame pointer that its functions did not.
    for (MachineOperand &Operand : Copy->operands())
      if (Operand.isReg() && Operand.getReg() &&
          MF.getRegInfo().isReserved(Operand.getReg()))
        Operand.setIsRenamable(false);
  }

  void replace(ArrayRef<Item> Run, Function &F, Way Kind) {
    const Place First(Run.front().First);
    MachineBasicBlock &Block = *First->getParent();
    MachineFunction &MF = *Block.getParent();
    const auto Old = instructionsOf(Run);
    // A backtrace shows the line of the call that was there.
    const DebugLoc &Line =
        (Kind == Way::Jumps ? *Run.back().Last : *First).getDebugLoc();
    MachineInstr *Call =
        Kind == Way::Tail && Processor.HasFarJump
            ? Processor.addJump(Block, First, Line,
                                MachineOperand::CreateGA(&F, 0))
            : Processor.addCall(Block, First, Line, F,
                                Kind == Way::ReturnsByOtherLink
                                    ? Processor.OtherLink
                                    : Processor.Link);
    describeEffects(Old, {MF, Call});
    std::vector<MachineInstr *> Notes;
    for (MachineInstr &I : make_early_inc_range(Old)) {
      if (!isListed(I) && Kind != Way::Tail) {
        if (I.isDebugValue())
          Notes.push_back(&I);
        continue;
      }
      // These now follow the whole piece, which may have used the register
      // again.
      for (MachineInstr *Note : Notes)
        if (any_of(Note->debug_operands(), [&](const MachineOperand &Each) {
              return Each.isReg() && Each.getReg() &&
                     I.modifiesRegister(Each.getReg(),
                                        MF.getSubtarget().getRegisterInfo());
            }))
          Note->setDebugValueUndef();
      if (I.shouldUpdateAdditionalCallInfo())
        MF.eraseAdditionalCallInfo(&I);
      I.eraseFromParent();
    }
  }

  /// Later passes must see what the piece reads and writes.
  template <typename Range>
  void describeEffects(const Range &Old, MachineInstrBuilder Call) const {
    const TargetRegisterInfo &Info =
        *Call->getMF()->getSubtarget().getRegisterInfo();
    SmallSetVector<Register, 16> Uses, Defs;
    for (const MachineInstr &I : Old) {
      if (!isListed(I))
        continue;
      for (const MachineOperand &Operand : I.all_uses())
        if (Operand.getReg() && !Operand.isUndef() &&
            none_of(Defs, [&](Register Def) {
              return Info.regsOverlap(Def, Operand.getReg()) &&
                     (Processor.registersOf(Def) ||
                      Info.isSubRegisterEq(Def, Operand.getReg()));
            }))
          Uses.insert(Operand.getReg());
      for (const MachineOperand &Operand : I.operands())
        if (Operand.isRegMask())
          Call.addRegMask(Operand.getRegMask());
        else if (Operand.isReg() && Operand.isDef() && Operand.getReg())
          Defs.insert(Operand.getReg());
    }
    for (unsigned Number = 0; Number < 32; ++Number)
      if (Processor.Scratch & bit(Number))
        Defs.insert(Processor.whole(Number));
    for (Register Each : Uses)
      Call.addReg(Each, RegState::Implicit);
    for (Register Each : Defs)
      Call.addReg(Each, RegState::ImplicitDefine);
  }

  const Program &Whole;
  const Isa &Processor;
  const Text &Code;
  /// The copy of the latest label.
  MCSymbol *Label = nullptr;
};

} // namespace compiler_opt::share
