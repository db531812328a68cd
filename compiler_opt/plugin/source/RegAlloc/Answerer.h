// Stands in for a compiled model, where one of LLVM's advisors expects one.
#pragma once

#include "Model/Network.h"
#include "llvm/Analysis/MLModelRunner.h"

#include <functional>

namespace compiler_opt {

class Answerer : public llvm::MLModelRunner {
public:
  Answerer(llvm::LLVMContext &Context, llvm::ArrayRef<llvm::TensorSpec> Specs,
           std::function<int64_t()> Decide)
      : MLModelRunner(Context, Kind::Release, Specs.size()),
        Decide(std::move(Decide)) {
    for (auto [Index, Spec] : llvm::enumerate(Specs))
      setUpBufferForTensor(Index, Spec, nullptr);
  }

private:
  void *evaluateUntyped() override { return &(Answer = Decide()); }

  std::function<int64_t()> Decide;
  int64_t Answer;
};

} // namespace compiler_opt
