// Which live range gives up its register. LLVM's own advisor computes the
// features and the mask, as it does for the channel and for an embedded model.
#pragma once

#include "RegAlloc/Answerer.h"
#include "Unsafe/Unsafe.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"

namespace compiler_opt {

class LearnedEviction {
public:
  LearnedEviction(llvm::LLVMContext &Context, const Network &Net)
      : Net(Net), Stock(llvm::createReleaseModeAdvisorProvider(Context)),
        Specs(unsafe::featuresOf(*Stock)) {
    std::vector<llvm::StringRef> Names;
    for (const llvm::TensorSpec &Spec : Specs)
      Names.push_back(Spec.name());
    Columns = Net.columnsIn(Names);
    unsafe::runnerOf(*Stock) =
        std::make_unique<Answerer>(Context, Specs, [this] { return best(); });
  }

  llvm::RegAllocEvictionAdvisorProvider &provider() { return *Stock; }

private:
  int64_t best() const {
    llvm::MLModelRunner &Tensors = *unsafe::runnerOf(*Stock);
    std::optional<std::pair<double, int64_t>> Best;
    for (size_t Place = 0; Place < Specs[0].getElementCount(); ++Place) {
      if (!Tensors.getTensor<int64_t>(0)[Place])
        continue;
      llvm::SmallVector<int64_t, 32> Values;
      for (auto [Index, Spec] : llvm::enumerate(Specs)) {
        size_t At = Place % Spec.getElementCount();
        Values.push_back(Spec.isElementType<float>()
                             ? wholeOf(Tensors.getTensor<float>(Index)[At])
                             : Tensors.getTensor<int64_t>(Index)[At]);
      }
      double Score = Net.outputs(Values, Columns)[0];
      if (!Best || Score > Best->first)
        Best = {Score, Place};
    }
    return Best->second;
  }

  const Network &Net;
  std::unique_ptr<llvm::RegAllocEvictionAdvisorProvider> Stock;
  /// The first is the mask.
  const std::vector<llvm::TensorSpec> &Specs;
  std::vector<size_t> Columns;
};

} // namespace compiler_opt
