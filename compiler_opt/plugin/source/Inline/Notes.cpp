// Leaves inlining to LLVM, and notes each decision in the .comment section. The
// notes come through LTO, so a linked program shows what all its compiles did.
//
//   define void @f() { call void @g() }   =>   .ident "compiler_opt inlines g
//   f"
#include "Pipeline.h"

#include <set>

using namespace llvm;

namespace compiler_opt {
namespace {

class NotingAdvisor : public InlineAdvisor {
public:
  NotingAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                InlineContext Context)
      : InlineAdvisor(M, FAM, Context), Heuristic(M, FAM, Params, Context) {}

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    std::unique_ptr<InlineAdvice> Advice = Heuristic.getAdvice(Call);
    const Twine Tab = "\t";
    // search/checks/inlined_calls.py reads these.
    const auto [Note, IsNew] = Noted.insert(
        (Twine(Advice->isInliningRecommended() ? "compiler_opt inlines"
                                               : "compiler_opt keeps") +
         Tab + unnumberedName(*Call.getCalledFunction()) + Tab +
         unnumberedName(*Call.getCaller()))
            .str());
    if (IsNew)
      M.getOrInsertNamedMetadata("llvm.ident")
          ->addOperand(MDNode::get(M.getContext(),
                                   MDString::get(M.getContext(), *Note)));
    return Advice;
  }

  DefaultInlineAdvisor Heuristic;
  std::set<std::string> Noted;
};

} // namespace

InlineAdvisor *createNotingAdvisor(Module &M, FunctionAnalysisManager &FAM,
                                   InlineParams Params, InlineContext Context) {
  return new NotingAdvisor(M, FAM, Params, Context);
}

} // namespace compiler_opt
