// The step `passes:PIPELINE` runs some of LLVM's function passes once more.
// What one of them does may save bytes in one function and cost bytes in the
// next.
//
//   passes:early-cse   %a = add %x, 1; %b = add %x, 1   =>   %a = add %x, 1
#include "Steps/Steps.h"
#include "Support/Fail.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

namespace compiler_opt {

static void runPipeline(Function &F, StringRef Pipeline, StepContext Context) {
  FunctionPassManager Passes;
  if (Error Problem = Context.Builder.parsePassPipeline(Passes, Pipeline))
    fail("this LLVM cannot run a step of the tuning: %s",
         toString(std::move(Problem)).c_str());
  Passes.run(F, Context.Analyses);
}

static StepVerb PassesVerb("passes", runPipeline);

} // namespace compiler_opt
