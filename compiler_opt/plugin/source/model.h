// A policy's network, as model_file.py writes it. It computes what
// recipe/policy.py does, in float64 and in a fixed order.
#pragma once

#include "reader.h"
#include "shards.h"
#include "tuning.h"

#include <cmath>
#include <map>

namespace {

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

/// What acts in a compile that makes bitcode for an LTO link.
enum class Prelink : uint64_t { All, Policy, Heuristic };

/// What to write of the functions that reach the steps.
enum class Outlining : uint64_t { None, Names, WithShards };

/// Each function's steps, by its name and its shape.
class StepTable {
public:
  explicit StepTable(Reader &In) {
    for (uint64_t Left = In.number<uint64_t>(); Left; --Left) {
      auto &Shapes = Lines[In.sequence<std::string>()];
      uint64_t Shape = In.number<uint64_t>();
      Shapes[Shape] = readWords(In);
    }
  }

  bool empty() const { return Lines.empty(); }

  const std::vector<std::string> *find(const llvm::Function &F) const {
    auto Shapes = Lines.find(unnumberedName(F));
    if (Shapes == Lines.end() || !takesSteps(F))
      return nullptr;
    auto Found = Shapes->second.find(shapeOf(F));
    return Found == Shapes->second.end() ? nullptr : &Found->second;
  }

private:
  llvm::StringMap<std::map<uint64_t, std::vector<std::string>>> Lines;
};

struct Model {
  explicit Model(Reader In)
      : Logs(In.number<uint64_t>()), Samples(In.number<uint64_t>()),
        Seed(In.number<uint64_t>()), OverHeuristic(In.number<uint64_t>()),
        BeforeLink(In.number<Prelink>()), StackBytes(In.number<uint64_t>()),
        Features(readAll<Feature>(In)), WithSqrt(In.number<uint64_t>()),
        WithZScore(In.number<uint64_t>()), Scale(In.sequence<Vector>()),
        Shift(In.sequence<Vector>()), Limit(In.number<double>()),
        Layers(readAll<Layer>(In)), Overrides(In), Sweeps(readWords(In)),
        Steps(In), Outlines(In.number<Outlining>()),
        Variants(readAll<Variant>(In)) {}

  bool decidesInlining() const {
    return !Layers.empty() || !Overrides.empty() || Logs;
  }
  bool hasSteps() const { return !Steps.empty() || !Variants.empty(); }
  bool finishes() const {
    return hasSteps() || !Sweeps.empty() || Outlines != Outlining::None;
  }

  /// The logits of (keep, inline), given a value for each of `Features`.
  Vector logits(const std::vector<const int64_t *> &Values) const {
    const size_t Count = Features.size();
    Vector State((2 + WithSqrt + WithZScore) * Count);
    for (size_t I = 0; I < Count; ++I) {
      const Feature &F = Features[I];
      double Quantile = F.quantile(*Values[I]);
      State[I] = Quantile;
      State[Count + I] = Quantile * Quantile;
      if (WithSqrt)
        State[2 * Count + I] = std::sqrt(Quantile);
      if (WithZScore)
        State[(2 + WithSqrt) * Count + I] =
            (*Values[I] - F.Mean) * F.InverseStd;
    }
    for (size_t I = 0; I < Scale.size(); ++I)
      State[I] = std::clamp(State[I] * Scale[I] + Shift[I], -Limit, Limit);
    for (const Layer &L : Layers)
      State = L.apply(State);
    return State;
  }

  /// How far the logit to inline must exceed the other at decision `Index`.
  double threshold(uint64_t Index) const {
    if (!Samples)
      return 0;
    uint64_t Bits = Seed + (Index + 1) * 0x9E3779B97F4A7C15; // SplitMix64
    Bits = (Bits ^ Bits >> 30) * 0xBF58476D1CE4E5B9;
    Bits = (Bits ^ Bits >> 27) * 0x94D049BB133111EB;
    double Uniform = (((Bits ^ Bits >> 31) >> 12) + 0.5) * 0x1p-52;
    return std::log(Uniform / (1 - Uniform));
  }

  bool Logs, Samples;
  uint64_t Seed;
  /// Whether the heuristic decides the calls that no rule covers.
  bool OverHeuristic;
  Prelink BeforeLink;
  uint64_t StackBytes;
  std::vector<Feature> Features;
  bool WithSqrt, WithZScore;
  Vector Scale, Shift;
  double Limit;
  std::vector<Layer> Layers;
  Tuning Overrides;
  std::vector<std::string> Sweeps;
  StepTable Steps;
  Outlining Outlines;
  /// With any, the input is a shard, and this compile is a trial.
  std::vector<Variant> Variants;
};

} // namespace
