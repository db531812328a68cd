// Which live range gives up its register. LLVM's own advisor computes the
// features and the mask, as it does for the channel and for an embedded model.
#pragma once

#include "answerer.h"
#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"

namespace {

class LearnedEviction {
public:
  LearnedEviction(llvm::LLVMContext &Context, const Network &Net)
      : Net(Net), Stock(static_cast<Layout *>(
                      llvm::createReleaseModeAdvisorProvider(Context))) {
    std::vector<llvm::StringRef> Names;
    for (const llvm::TensorSpec &Spec : Stock->Specs)
      Names.push_back(Spec.name());
    Columns = Net.columnsIn(Names);
    Stock->Runner = std::make_unique<Answerer>(Context, Stock->Specs,
                                               [this] { return best(); });
  }

  llvm::RegAllocEvictionAdvisorProvider &provider() { return *Stock; }

private:
  /// LLVM 22 keeps this class to itself. Its first tensor is the mask.
  struct Layout : llvm::RegAllocEvictionAdvisorProvider {
    std::vector<llvm::TensorSpec> Specs;
    std::unique_ptr<llvm::MLModelRunner> Runner;
  };

  int64_t best() const {
    llvm::MLModelRunner &Tensors = *Stock->Runner;
    std::optional<std::pair<double, int64_t>> Best;
    for (size_t Place = 0; Place < Stock->Specs[0].getElementCount(); ++Place) {
      if (!Tensors.getTensor<int64_t>(0)[Place])
        continue;
      llvm::SmallVector<int64_t, 32> Values;
      for (auto [Index, Spec] : llvm::enumerate(Stock->Specs)) {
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
  std::unique_ptr<Layout> Stock;
  std::vector<size_t> Columns;
};

} // namespace
