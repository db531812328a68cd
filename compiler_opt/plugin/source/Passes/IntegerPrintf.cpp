// Keeps the code that prints floating point out of a firmware that never does.
// It looks at the formats in every build, so a new "%f" just ends the saving.
//
// - newlib has integer-only twins, and each call that can use one does.
//     printf("%d", n)   =>   iprintf("%d", n)
// - picolibc prints everything through vfprintf. The link wraps that, and this
//   defines the wrapper, which jumps to __i_vfprintf if every format allows.
#include "Passes/Passes.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

namespace compiler_opt {
namespace {

struct Printer {
  const char *Name, *InNewlib;
  unsigned Format;
};

constexpr Printer Printers[] = {
    {"printf", "iprintf", 0},     {"vprintf", "viprintf", 0},
    {"fprintf", "fiprintf", 1},   {"vfprintf", "vfiprintf", 1},
    {"sprintf", "siprintf", 1},   {"vsprintf", "vsiprintf", 1},
    {"snprintf", "sniprintf", 2}, {"vsnprintf", "vsniprintf", 2},
    {"asprintf", "asiprintf", 1}, {"vasprintf", "vasiprintf", 1}};

/// Not `long long`, wide text or numbered arguments either, which a small
/// printf may lack.
bool isForIntegers(StringRef Format) {
  static const Regex Plain(
      "^([^%]|%[-+ "
      "#0]*([0-9]*|\\*)(\\.([0-9]*|\\*))?((hh|h|l|z|t)?[diouxX]|[csp%]))*$");
  return Plain.match(Format);
}

/// It follows a format through the parameters of a program's own logging.
bool isAlwaysForIntegers(const Value *Format,
                         SmallPtrSetImpl<const Value *> &Seen) {
  auto Holds = [&](const Value *Each) {
    return isAlwaysForIntegers(Each, Seen);
  };
  if (StringRef Text; getConstantStringInfo(Format, Text))
    return isForIntegers(Text);
  if (!Seen.insert(Format).second)
    return true;
  if (auto *Phi = dyn_cast<PHINode>(Format))
    return all_of(Phi->incoming_values(), Holds);
  if (auto *Choice = dyn_cast<SelectInst>(Format))
    return Holds(Choice->getTrueValue()) && Holds(Choice->getFalseValue());
  auto *Parameter = dyn_cast<Argument>(Format);
  if (!Parameter || !Parameter->getParent()->hasLocalLinkage())
    return false;
  return all_of(Parameter->getParent()->uses(), [&](const Use &Each) {
    auto *Call = dyn_cast<CallBase>(Each.getUser());
    return Call && Call->isCallee(&Each) &&
           Parameter->getArgNo() < Call->arg_size() &&
           Holds(Call->getArgOperand(Parameter->getArgNo()));
  });
}

bool printsOnlyIntegers(const Use &Callee, const Printer &Known) {
  auto *Call = dyn_cast<CallBase>(Callee.getUser());
  SmallPtrSet<const Value *, 8> Seen;
  return Call && Call->isCallee(&Callee) && Known.Format < Call->arg_size() &&
         isAlwaysForIntegers(Call->getArgOperand(Known.Format), Seen);
}

void useNewlibTwins(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (const Printer &Known : Printers) {
    Function *Whole = M.getFunction(Known.Name);
    if (!Whole || !Whole->isDeclaration())
      continue;
    for (Use &Each : make_early_inc_range(Whole->uses()))
      if (printsOnlyIntegers(Each, Known) &&
          isPlainCode(*cast<CallBase>(Each.getUser())->getFunction()))
        Each.set(M.getOrInsertFunction(Known.InNewlib, Whole->getFunctionType(),
                                       Whole->getAttributes())
                     .getCallee());
  }
}

bool mayPrintFloats(const Function &F) {
  static const Regex OfTheLibrary("printf|cvt|^strfrom");
  if (!F.isDeclaration())
    return false;
  for (const Printer &Known : Printers)
    if (F.getName() == Known.Name)
      return !all_of(F.uses(), [&](const Use &Each) {
        return printsOnlyIntegers(Each, Known);
      });
  return !F.isIntrinsic() && OfTheLibrary.match(F.getName());
}

void definePicolibcWrapper(Module &M, ModuleAnalysisManager &,
                           PassContext &Context) {
  if (Context.When == Stage::ThinLink)
    return;
  auto *Pointer = PointerType::getUnqual(M.getContext());
  auto *Type = FunctionType::get(Type::getInt32Ty(M.getContext()),
                                 {Pointer, Pointer, Pointer}, false);
  const bool NeedsAll = any_of(M, mayPrintFloats) ||
                        (M.getFunction("vfprintf") &&
                         !M.getFunction("vfprintf")->isDeclaration());
  Function &Wrapper = *Function::Create(Type, GlobalValue::ExternalLinkage,
                                        "__wrap_vfprintf", M);
  Wrapper.addFnAttr(Attribute::NoUnwind);
  Wrapper.addFnAttr(Attribute::MinSize);
  auto Sample = find_if(M, isPlainCode);
  for (const char *Name : {"target-cpu", "target-features"})
    if (Sample != M.end() && Sample->hasFnAttribute(Name))
      Wrapper.addFnAttr(Sample->getFnAttribute(Name));
  IRBuilder<> Builder(BasicBlock::Create(M.getContext(), "", &Wrapper));
  CallInst *Call = Builder.CreateCall(
      M.getOrInsertFunction(NeedsAll ? "__real_vfprintf" : "__i_vfprintf",
                            Type),
      SmallVector<Value *>(make_pointer_range(Wrapper.args())));
  Call->setTailCall();
  Builder.CreateRet(Call);
}

NamedPass NewlibPass("newlib-iprintf", Moment::AfterOptimizer, useNewlibTwins);
NamedPass PicolibcPass("picolibc-iprintf", Moment::AfterOptimizer,
                       definePicolibcWrapper);

} // namespace
} // namespace compiler_opt
