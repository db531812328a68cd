// Does what an LLVM built with -DLLVM_INLINER_MODEL_PATH does, as a plugin:
// LLVM's own advisor over LLVM's own runner over the compiled model.
#include "model.h"

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Analysis/ReleaseModeModelRunner.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

static ModuleAnalysisManager *Analyses;

static InlineAdvisor *create(Module &M, FunctionAnalysisManager &, InlineParams,
                             InlineContext) {
  auto MakeRunner = [&](const std::vector<TensorSpec> &Features) {
    return std::make_unique<ReleaseModeModelRunner<InlinerSizeModel>>(
        M.getContext(), Features, DecisionName);
  };
  return new MLInlineAdvisor(M, *Analyses, MakeRunner,
                             [](CallBase &) { return false; });
}

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "embedded", "1", [](PassBuilder &Builder) {
            Builder.registerAnalysisRegistrationCallback(
                [](ModuleAnalysisManager &Manager) {
                  Analyses = &Manager;
                  Manager.registerPass(
                      [] { return PluginInlineAdvisorAnalysis(create); });
                });
          }};
}
