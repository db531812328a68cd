// The registry of passes.
#include "Passes/Passes.h"
#include "Support/Fail.h"

using namespace llvm;

namespace compiler_opt {

static StringMap<const NamedPass *> &knownPasses() {
  static StringMap<const NamedPass *> Known;
  return Known;
}

NamedPass::NamedPass(StringRef Name, Moment When, Body *Run)
    : When(When), Run(Run) {
  knownPasses()[Name] = this;
}

const NamedPass *NamedPass::find(StringRef Name) {
  return knownPasses().lookup(Name);
}

void runPasses(ArrayRef<std::string> Names, Moment Now, Module &M,
               ModuleAnalysisManager &Analyses, PassContext &Context) {
  for (const std::string &Name : Names) {
    const NamedPass *Found = NamedPass::find(Name);
    if (!Found)
      fail("the plugin has no pass '%s'", Name.c_str());
    if (Found->When == Now) {
      Found->Run(M, Analyses, Context);
      Analyses.invalidate(M, PreservedAnalyses::none());
    }
  }
}

static std::vector<void (*)(Module &)> &knownHooks() {
  static std::vector<void (*)(Module &)> Known;
  return Known;
}

CodeGeneratorHook::CodeGeneratorHook(void (*Look)(Module &)) {
  knownHooks().push_back(Look);
}

void prepareCodeGenerator(Module &M) {
  for (auto *Look : knownHooks())
    Look(M);
}

FunctionAnalysisManager &functionAnalyses(Module &M,
                                          ModuleAnalysisManager &Analyses) {
  return Analyses.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
}

} // namespace compiler_opt
