// The copies live in a module of their own, so that no pass can touch the
// user's. They have no debug information, so -g changes no decision.
#include "Inline/LookAhead.h"
#include "Support/Functions.h"
#include "Unsafe/Unsafe.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/ValueMapper.h"

using namespace llvm;

namespace compiler_opt {

// In instructions. A larger callee is not tried, and in a larger caller the
// call is tried alone.
constexpr unsigned LargestTriedCallee = 80, LargestCopiedCaller = 80;

static bool isSmallEnough(const Function &F, unsigned Limit) {
  unsigned Count = 0;
  for (const Instruction &I : instructions(F))
    if ((Count += !I.isDebugOrPseudoInst()) > Limit)
      return false;
  return none_of(F, [](auto &Block) { return Block.hasAddressTaken(); });
}

class LookAhead::Copies final : ValueMaterializer {
public:
  Copies(const Module &M, const PassBuilder &Original)
      : Home("", M.getContext()), Builder(unsafe::builderLike(Original)) {
    Home.setTargetTriple(M.getTargetTriple());
    Home.setDataLayout(M.getDataLayout());
    Builder->registerModuleAnalyses(Modules);
    Builder->registerCGSCCAnalyses(Cycles);
    Builder->registerFunctionAnalyses(Functions);
    Builder->registerLoopAnalyses(Loops);
    Builder->crossRegisterProxies(Loops, Functions, Cycles, Modules);
    cantFail(Builder->parsePassPipeline(
        Passes, "sroa,early-cse,instcombine<no-verify-fixpoint>,"
                "simplifycfg<sink-common-insts;hoist-common-insts>"));
  }

  /// `Call` is then made to point into the copy.
  Function *copy(const Function &F, CallBase **Call = nullptr) {
    Function *Copy = like(F, F.getFunctionType(), "");
    Copy->setAttributes(F.getAttributes());
    Copy->setCallingConv(F.getCallingConv());
    ValueToValueMapTy Map;
    if (F.hasPersonalityFn())
      Copy->setPersonalityFn(mapped(F.getPersonalityFn(), Map));
    for (auto [From, To] : zip(F.args(), Copy->args()))
      Map[&From] = &To;
    for (const BasicBlock &Block : F) {
      auto *Into = BasicBlock::Create(F.getContext(), "", Copy);
      Map[&Block] = Into;
      for (const Instruction &I : Block)
        if (!I.isDebugOrPseudoInst())
          Map[&I] = &*bare(I)->insertInto(Into, Into->end());
    }
    for (Instruction &I : instructions(Copy))
      RemapInstruction(&I, Map, RF_NoModuleLevelChanges, nullptr, this);
    if (Call)
      *Call = cast<CallBase>(Map[*Call]);
    return Copy;
  }

  /// A function that only makes this call, with the same constants.
  CallBase *alone(const CallBase &Call) {
    SmallVector<Type *> Types;
    for (const Value *Argument : Call.args())
      Types.push_back(Argument->getType());
    IRBuilder<> Code(Call.getContext());
    Type *Result = Call.use_empty() ? Code.getVoidTy() : Call.getType();
    Function *F =
        like(*Call.getCaller(), FunctionType::get(Result, Types, false), "");
    ValueToValueMapTy Map;
    SmallVector<Value *> Arguments;
    for (auto [Given, Own] : zip(Call.args(), F->args())) {
      auto *Known = dyn_cast<Constant>(Given.get());
      Arguments.push_back(Known ? mapped(Known, Map) : cast<Value>(&Own));
    }
    Code.SetInsertPoint(BasicBlock::Create(Call.getContext(), "", F));
    Function *Callee = Call.getCalledFunction();
    CallInst *Copy = Code.CreateCall(Callee->getFunctionType(),
                                     mapped(Callee, Map), Arguments);
    Copy->setAttributes(Call.getAttributes());
    Copy->setCallingConv(Call.getCallingConv());
    Call.use_empty() ? Code.CreateRetVoid() : Code.CreateRet(Copy);
    return Copy;
  }

  void inlineInto(CallBase &Call, const Function &Callee) {
    Function *Body = copy(Callee);
    Value *Declared = Call.getCalledOperand();
    Call.setCalledFunction(Body);
    InlineFunctionInfo Info;
    if (!InlineFunction(Call, Info).isSuccess())
      Call.setCalledOperand(Declared);
    Body->eraseFromParent();
  }

  Estimate sizeOf(Function &F, const Estimator &Bytes) {
    return Bytes.of(F, Functions.getResult<TargetIRAnalysis>(F));
  }

  /// This uses the copy up.
  Estimate simplifiedSize(Function &F, const Estimator &Bytes) {
    Passes.run(F, Functions);
    const Estimate Size = sizeOf(F, Bytes);
    Functions.clear(F, "");
    F.eraseFromParent();
    return Size;
  }

private:
  Function *like(const Function &F, FunctionType *Type, StringRef Name) {
    auto *New = Function::Create(Type, GlobalValue::ExternalLinkage,
                                 F.getAddressSpace(), Name, &Home);
    New->setAttributes(AttributeList::get(
        F.getContext(), F.getAttributes().getFnAttrs(), {}, {}));
    return New;
  }

  static Instruction *bare(const Instruction &I) {
    Instruction *Copy = I.clone();
    Copy->setDebugLoc({});
    Copy->setMetadata(LLVMContext::MD_DIAssignID, nullptr);
    Copy->dropUnknownNonDebugMetadata(
        {LLVMContext::MD_tbaa, LLVMContext::MD_range});
    return Copy;
  }

  Constant *mapped(const Constant *Value, ValueToValueMapTy &Map) {
    return MapValue(Value, Map, RF_NoModuleLevelChanges, nullptr, this);
  }

  /// Declares what a copy refers to.
  Value *materialize(Value *Used) override {
    if (isa<BlockAddress>(Used))
      return Constant::getNullValue(Used->getType());
    auto *Global = dyn_cast<GlobalValue>(Used);
    if (!Global)
      return nullptr;
    WeakVH &Known = Declared[Global];
    if (Known)
      return Known;
    if (auto *F = dyn_cast<Function>(Global)) {
      // A pass may have declared it, and an intrinsic must keep its name.
      Function *Same =
          F->isIntrinsic() ? Home.getFunction(F->getName()) : nullptr;
      Function *New =
          Same ? Same : like(*F, F->getFunctionType(), F->getName());
      New->setAttributes(F->getAttributes());
      New->setCallingConv(F->getCallingConv());
      return Known = New;
    }
    auto *Variable = dyn_cast<GlobalVariable>(Global);
    const bool Folds = Variable && Variable->isConstant() &&
                       Variable->hasDefinitiveInitializer() &&
                       isa<ConstantData>(Variable->getInitializer());
    return Known = new GlobalVariable(
               Home,
               Folds ? Variable->getValueType()
                     : Type::getInt8Ty(Home.getContext()),
               Folds, GlobalValue::ExternalLinkage,
               Folds ? Variable->getInitializer() : nullptr, "", nullptr,
               Global->getThreadLocalMode(), Global->getAddressSpace());
  }

  Module Home;
  Memory<WeakVH> Declared;
  std::unique_ptr<PassBuilder> Builder;
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Cycles;
  ModuleAnalysisManager Modules;
  FunctionPassManager Passes;
};

LookAhead::LookAhead(const Module &M, const PassBuilder &Original,
                     FunctionAnalysisManager &Analyses)
    : Analyses(Analyses), Bytes(M),
      Scratch(std::make_unique<Copies>(M, Original)) {}

LookAhead::~LookAhead() = default;

Estimate LookAhead::sizeOf(Function &F) {
  const uint32_t Shape = shapeOf(F);
  auto [Entry, IsNew] = Sizes.insert({&F, {}});
  Sized &Known = Entry->second;
  if (IsNew || Known.Shape != Shape)
    Known = {Shape, isSmallEnough(F, LargestCopiedCaller)
                        ? Scratch->simplifiedSize(*Scratch->copy(F), Bytes)
                        : Bytes.of(F, Analyses.getResult<TargetIRAnalysis>(F))};
  return Known.Size;
}

Estimate LookAhead::growthBy(CallBase &Call, bool CalleeMayVanish) {
  Function &Callee = *Call.getCalledFunction();
  const Estimate Body = sizeOf(Callee);
  const uint32_t Shape = Sizes[&Callee].Shape;
  if (auto Found = Growths.find(&Call);
      Found != Growths.end() && Found->second.Shape == Shape)
    return Found->second.Size;
  const auto &Costs = Analyses.getResult<TargetIRAnalysis>(Callee);
  Estimate Growth = Bytes.growthBy(Call, Body, Costs);
  const bool IsDoubtful =
      CalleeMayVanish || Growth.Bytes <= Bytes.of(Call, Costs).Bytes *
                                             (givesKnownValues(Call) ? 4 : 1);
  if (IsDoubtful && !Call.isMustTailCall() &&
      isSmallEnough(Callee, LargestTriedCallee))
    Growth = tried(Call);
  Growths[&Call] = {Shape, Growth};
  return Growth;
}

Estimate LookAhead::tried(CallBase &Call) {
  Function &Caller = *Call.getCaller(), &Callee = *Call.getCalledFunction();
  if (isSmallEnough(Caller, LargestCopiedCaller)) {
    CallBase *Site = &Call;
    Function *Copy = Scratch->copy(Caller, &Site);
    Scratch->inlineInto(*Site, Callee);
    return Scratch->simplifiedSize(*Copy, Bytes) - sizeOf(Caller);
  }
  uint64_t Given = Call.use_empty();
  for (const Value *Argument : Call.args()) {
    auto *Number = dyn_cast<ConstantInt>(Argument);
    Given =
        mixed(Given, isa<Constant>(Argument) * (Argument->getValueID() + 1));
    Given = mixed(Given, Number ? Number->getLimitedValue() : 0);
  }
  auto &Known = Sizes[&Callee].GrowthsAlone;
  if (auto Found = Known.find(Given); Found != Known.end())
    return Found->second;
  CallBase *Site = Scratch->alone(Call);
  Function &Copy = *Site->getFunction();
  const Estimate Before = Scratch->sizeOf(Copy, Bytes);
  Scratch->inlineInto(*Site, Callee);
  const Estimate After = Scratch->simplifiedSize(Copy, Bytes);
  Estimate Growth = After - Before;
  // The real caller saves its registers either way.
  Growth.Bytes -= Bytes.prologue(After) - Bytes.prologue(Before);
  return Known[Given] = Growth;
}

} // namespace compiler_opt
