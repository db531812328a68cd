// One of a policy's networks, as model_file.py writes it. It computes what
// recipe/policy.py does, in float64 and in a fixed order.
#pragma once

#include "Model/Reader.h"

#include <cmath>

namespace compiler_opt {

using Vector = std::vector<double>;

// In each struct below, the members stand in the file's order.

struct Feature {
  explicit Feature(Reader &In)
      : Name(In.sequence<std::string>()),
        Thresholds(In.sequence<std::vector<int64_t>>()),
        Levels(In.sequence<Vector>()), Mean(In.number<double>()),
        InverseStd(In.number<double>()) {}

  double quantile(int64_t Value) const {
    auto Above = std::upper_bound(Thresholds.begin(), Thresholds.end(), Value);
    return Levels[Above - Thresholds.begin()];
  }

  std::string Name;
  std::vector<int64_t> Thresholds;
  Vector Levels;
  double Mean, InverseStd;
};

struct Layer {
  explicit Layer(Reader &In)
      : Activation(In.sequence<std::string>()), Weights(In.sequence<Vector>()),
        Bias(In.sequence<Vector>()) {}

  Vector apply(const Vector &Inputs) const {
    const size_t Width = Bias.size();
    Vector Outputs = Bias;
    for (size_t Row = 0; Row < Inputs.size(); ++Row)
      if (double Input = Inputs[Row])
        for (size_t Column = 0; Column < Width; ++Column)
          Outputs[Column] += Input * Weights[Row * Width + Column];
    if (Activation == "relu")
      for (double &Output : Outputs)
        Output = std::max(Output, 0.0);
    else if (Activation == "tanh")
      for (double &Output : Outputs)
        Output = std::tanh(Output);
    return Outputs;
  }

  std::string Activation;
  Vector Weights, Bias;
};

template <typename T> std::vector<T> readAll(Reader &In) {
  std::vector<T> Items;
  for (uint64_t Left = In.number<uint64_t>(); Left; --Left)
    Items.emplace_back(In);
  return Items;
}

/// The features of a network are whole numbers.
inline int64_t wholeOf(float Value) {
  constexpr double Limit = 0x1p40;
  return std::isnan(Value)
             ? 0
             : std::clamp(std::floor(Value * 0x1p16), -Limit, Limit);
}

struct Network {
  Network() = default;
  explicit Network(Reader &In)
      : Features(readAll<Feature>(In)), WithSqrt(In.number<uint64_t>()),
        WithZScore(In.number<uint64_t>()), Scale(In.sequence<Vector>()),
        Shift(In.sequence<Vector>()), Limit(In.number<double>()),
        Layers(readAll<Layer>(In)), Architectures(readWords(In)) {}

  bool empty() const { return Layers.empty(); }

  bool actsOn(llvm::StringRef Triple) const {
    auto Fits = [&](llvm::StringRef Start) {
      return Triple.starts_with(Start);
    };
    return !empty() &&
           (Architectures.empty() || llvm::any_of(Architectures, Fits));
  }

  bool usesAny(llvm::ArrayRef<const char *> Names) const {
    return llvm::any_of(Features, [&](const Feature &F) {
      return llvm::is_contained(Names, F.Name);
    });
  }

  /// Where each of its features is, among those that are offered.
  template <typename Names>
  std::vector<size_t> columnsIn(const Names &Offered) const {
    std::vector<size_t> Columns;
    for (const Feature &F : Features) {
      auto Found = llvm::find(Offered, F.Name);
      if (Found == std::end(Offered))
        fail("the policy needs the feature %s, which this LLVM lacks. Train it "
             "with this clang.",
             F.Name.c_str());
      Columns.push_back(Found - std::begin(Offered));
    }
    return Columns;
  }

  Vector outputs(llvm::ArrayRef<int64_t> Values,
                 llvm::ArrayRef<size_t> Columns) const {
    const size_t Count = Features.size();
    Vector State((2 + WithSqrt + WithZScore) * Count);
    for (size_t I = 0; I < Count; ++I) {
      const Feature &F = Features[I];
      const int64_t Value = Values[Columns[I]];
      double Quantile = F.quantile(Value);
      State[I] = Quantile;
      State[Count + I] = Quantile * Quantile;
      if (WithSqrt)
        State[2 * Count + I] = std::sqrt(Quantile);
      if (WithZScore)
        State[(2 + WithSqrt) * Count + I] = (Value - F.Mean) * F.InverseStd;
    }
    for (size_t I = 0; I < Scale.size(); ++I)
      State[I] = std::clamp(State[I] * Scale[I] + Shift[I], -Limit, Limit);
    for (const Layer &L : Layers)
      State = L.apply(State);
    return State;
  }

  std::vector<Feature> Features;
  bool WithSqrt, WithZScore;
  Vector Scale, Shift;
  double Limit;
  std::vector<Layer> Layers;
  std::vector<std::string> Architectures;
};

} // namespace compiler_opt
