// The registry of steps.
#include "Steps/Steps.h"
#include "Support/Fail.h"

using namespace llvm;

namespace compiler_opt {

static StringMap<StepVerb::Body *> &knownVerbs() {
  static StringMap<StepVerb::Body *> Known;
  return Known;
}

StepVerb::StepVerb(StringRef Name, Body *Apply) { knownVerbs()[Name] = Apply; }

void applySteps(Function &F, ArrayRef<std::string> Steps, PassBuilder &Builder,
                FunctionAnalysisManager &Analyses) {
  sortUses(F);
  for (StringRef Step : Steps) {
    auto [Verb, Argument] = Step.split(':');
    StepVerb::Body *Apply = knownVerbs().lookup(Verb);
    if (!Apply)
      fail("the plugin has no step '%s'", Verb.str().c_str());
    Analyses.invalidate(F, PreservedAnalyses::none());
    Apply(F, Argument, {Builder, Analyses});
  }
  Analyses.clear(F, F.getName());
}

uint64_t seedIn(StringRef Argument) {
  uint64_t Seed;
  if (!to_integer(Argument, Seed, 10))
    fail("a step needs a number, and has '%s'", Argument.str().c_str());
  return Seed;
}

void addToList(Function &F, StringRef Attribute, StringRef Item) {
  StringRef Before = F.getFnAttribute(Attribute).getValueAsString();
  F.addFnAttr(Attribute, (Before + Item + ",").str());
}

SmallVector<StringRef> listIn(const Function &F, StringRef Attribute) {
  SmallVector<StringRef> Items;
  F.getFnAttribute(Attribute).getValueAsString().split(Items, ',', -1, false);
  return Items;
}

} // namespace compiler_opt
