// The step `skip:PASS` leaves one optional pass of the code generator out, for
// one function. Such passes aim at speed, and sometimes cost bytes.
//
//   skip:early-machinelicm   a constant is loaded where it is used, and not
//                            held in a register throughout a loop
#include "Passes/Passes.h"
#include "Steps/Steps.h"
#include "llvm/IR/OptBisect.h"

using namespace llvm;

namespace compiler_opt {

constexpr const char *SkippedPasses = "compiler-opt-skip";

static void skipPass(Function &F, StringRef Name, StepContext) {
  addToList(F, SkippedPasses, Name);
}

static StepVerb SkipVerb("skip", skipPass);

#if HAS_CODEGEN_HOOKS

/// Leaves out optional passes, function by function, as `optnone` does for all.
class PassGate : public OptPassGate {
public:
  PassGate(const Module &M, Observer OnFunction)
      : OnFunction(std::move(OnFunction)) {
    for (const Function &F : M)
      if (F.hasFnAttribute(SkippedPasses))
        Skipped[F.getName()] = listIn(F, SkippedPasses);
  }

private:
  bool isEnabled() const override { return true; }

  bool shouldRunPass(StringRef Pass, StringRef Subject) const override {
    // A loop's pass runs between two of its function's.
    if (Subject.consume_front("function (") && Subject.drop_back() != Current) {
      Current = Subject.drop_back().str();
      if (OnFunction)
        OnFunction(Current);
    }
    auto Found = Skipped.find(Current);
    return Found == Skipped.end() || !is_contained(Found->second, Pass);
  }

  Observer OnFunction;
  StringMap<SmallVector<StringRef>> Skipped;
  mutable std::string Current;
};

/// The gate must last as long as the context, which tells nobody of its end.
void watchCodeGenerator(Module &M, Observer OnFunction) {
  M.getContext().setOptPassGate(*new PassGate(M, std::move(OnFunction)));
}

static CodeGeneratorHook SkipHook([](Module &M) {
  if (any_of(M,
             [](const Function &F) { return F.hasFnAttribute(SkippedPasses); }))
    watchCodeGenerator(M, nullptr);
});

#else

void watchCodeGenerator(Module &, Observer) {}

#endif

} // namespace compiler_opt
