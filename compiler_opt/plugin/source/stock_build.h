// What LLVM would make of a module without us. It is found by optimising a
// copy.
#pragma once

#include "fail.h"
#include "functions.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace {

enum class Stage { Compile, BeforeLink, ThinLink, FullLink };

class StockBuild {
public:
  StockBuild(const llvm::Module &M, const llvm::PassBuilder &Original,
             llvm::OptimizationLevel Level, Stage When) {
    using namespace llvm;
    // In a context of its own, the copy shares no constant with the original,
    // and repeats none of its warnings.
    LLVMContext Context;
    Context.setDiagnosticHandler(std::make_unique<Silence>());
    std::unique_ptr<Module> Copy = copyInto(Context, M);
    optimize(*Copy, Original, Level, When);
    for (const GlobalValue &Global : Copy->global_values())
      if (!Global.isDeclarationForLinker())
        Defined.insert(Global.getName());
    for (const Function &F : *Copy)
      for (const Instruction &I : instructions(F))
        if (const Function *Callee = calleeInOtherSection(I))
          Called[namedSection(F)].insert(Callee->getName());
  }

  bool defines(const llvm::GlobalValue &Global) const {
    return Defined.contains(Global.getName());
  }

  /// Whether the caller's section still calls this function of another.
  bool keepsCallsLike(const llvm::CallBase &Call) const {
    auto Found = Called.find(namedSection(*Call.getCaller()));
    return Found != Called.end() &&
           Found->second.contains(Call.getCalledFunction()->getName());
  }

private:
  struct Silence : llvm::DiagnosticHandler {
    bool handleDiagnostics(const llvm::DiagnosticInfo &) override {
      return true;
    }
  };

  static std::unique_ptr<llvm::Module> copyInto(llvm::LLVMContext &Context,
                                                const llvm::Module &M) {
    using namespace llvm;
    std::string Bitcode;
    raw_string_ostream Out(Bitcode);
    WriteBitcodeToFile(M, Out, /*ShouldPreserveUseListOrder=*/true);
    auto Copy = parseBitcodeFile({Bitcode, M.getModuleIdentifier()}, Context);
    if (!Copy)
      fail("cannot copy the module: %s", toString(Copy.takeError()).c_str());
    return std::move(*Copy);
  }

  static void optimize(llvm::Module &M, const llvm::PassBuilder &Original,
                       llvm::OptimizationLevel Level, Stage When) {
    using namespace llvm;
    LoopAnalysisManager Loops;
    FunctionAnalysisManager Functions;
    CGSCCAnalysisManager Cycles;
    ModuleAnalysisManager Modules;
    PassBuilder Builder(Original.TM, Original.PTO, Original.PGOOpt);
    // Once any pipeline has an advisor of a plugin's, LLVM 19 asks all for one.
    Modules.registerPass([] {
      return PluginInlineAdvisorAnalysis(
          [](Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
             InlineContext Context) -> InlineAdvisor * {
            return new DefaultInlineAdvisor(M, FAM, Params, Context);
          });
    });
    Builder.registerModuleAnalyses(Modules);
    Builder.registerCGSCCAnalyses(Cycles);
    Builder.registerFunctionAnalyses(Functions);
    Builder.registerLoopAnalyses(Loops);
    Builder.crossRegisterProxies(Loops, Functions, Cycles, Modules);
    pipeline(Builder, Level, When).run(M, Modules);
  }

  static llvm::ModulePassManager pipeline(llvm::PassBuilder &Builder,
                                          llvm::OptimizationLevel Level,
                                          Stage When) {
    switch (When) {
    case Stage::Compile:
      return Builder.buildPerModuleDefaultPipeline(Level);
    case Stage::BeforeLink:
      return Builder.buildThinLTOPreLinkDefaultPipeline(Level);
    case Stage::ThinLink:
      return Builder.buildThinLTODefaultPipeline(Level, nullptr);
    case Stage::FullLink:
      return Builder.buildLTODefaultPipeline(Level, nullptr);
    }
    llvm_unreachable("no such stage");
  }

  llvm::StringSet<> Defined;
  /// By the caller's section.
  llvm::StringMap<llvm::StringSet<>> Called;
};

} // namespace
