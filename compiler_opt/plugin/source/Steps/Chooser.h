// A network picks a function's steps one after another, until it picks "stop".
// problems/steps/problem.py does the same in training.
#pragma once

#include "Model/Network.h"
#include "Steps/FunctionFeatures.h"
#include "Steps/Steps.h"
#include "llvm/Support/Regex.h"

namespace compiler_opt {

class StepChooser {
public:
  explicit StepChooser(Reader &In)
      : Net(In), MostSteps(In.number<uint64_t>()),
        Choices(readAll<Choice>(In)) {}

  bool empty() const { return Net.empty(); }

  void apply(llvm::Module &M, llvm::PassBuilder &Builder,
             llvm::FunctionAnalysisManager &Analyses) const {
    const std::string Target = llvm::Triple(M.getTargetTriple()).str();
    if (!Net.actsOn(Target))
      return;
    std::vector<std::string> Names(std::begin(FunctionFeatures::Names),
                                   std::end(FunctionFeatures::Names));
    std::vector<size_t> Suitable;
    for (auto [Index, Each] : llvm::enumerate(Choices)) {
      Names.push_back(Each.Feature);
      if (Each.Release <= LLVM_VERSION_MAJOR &&
          (Each.Targets.empty() ||
           llvm::Regex("^(" + Each.Targets + ")").match(Target)))
        Suitable.push_back(Index);
    }
    const std::vector<size_t> Columns = Net.columnsIn(Names);
    for (llvm::Function &F : M)
      if (takesSteps(F) && mayDeepen(F))
        if (auto Steps = choose(F, Suitable, Columns); !Steps.empty())
          applySteps(F, Steps, Builder, Analyses);
  }

private:
  struct Choice {
    explicit Choice(Reader &In)
        : Action(In.sequence<std::string>()),
          Feature(In.sequence<std::string>()),
          Targets(In.sequence<std::string>()), Release(In.number<uint64_t>()) {}

    /// The feature tells the network that it has taken this step.
    std::string Action, Feature, Targets;
    uint64_t Release;
  };

  std::vector<std::string> choose(const llvm::Function &F,
                                  llvm::ArrayRef<size_t> Suitable,
                                  llvm::ArrayRef<size_t> Columns) const {
    std::vector<int64_t> Values;
    llvm::append_range(Values, FunctionFeatures(F).Values);
    Values.resize(Values.size() + Choices.size());
    auto Taken = llvm::MutableArrayRef(Values).take_back(Choices.size());
    std::vector<std::string> Steps;
    while (Steps.size() < MostSteps) {
      // The first is for stopping.
      const Vector Logits = Net.outputs(Values, Columns);
      size_t Best = 0;
      for (size_t Index : Suitable)
        if (!Taken[Index] && Logits[Index + 1] > Logits[Best])
          Best = Index + 1;
      if (!Best)
        break;
      Taken[Best - 1] = 1;
      Steps.push_back(Choices[Best - 1].Action);
    }
    return Steps;
  }

  Network Net;
  uint64_t MostSteps;
  std::vector<Choice> Choices;
};

} // namespace compiler_opt
