// A recipe, as model_file.py writes it.
#pragma once

#include "Inline/StockBuild.h"
#include "Model/InliningRules.h"
#include "RegAlloc/Advisors.h"
#include "Steps/Chooser.h"
#include "Steps/Shards.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace compiler_opt {

/// What acts in a compile that makes bitcode for an LTO link.
enum class Prelink : uint64_t { All, Policy, Heuristic, Deferred };

/// What to write of the functions that reach the steps.
enum class Listing : uint64_t { None, Names, WithShards };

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

/// Whether a full-LTO link saves its optimised module, or takes a saved one.
enum class Reuse : uint64_t { None, Save, Load };

/// Those that a tuning holds back from some or all of our changes.
class LeftFunctions {
public:
  LeftFunctions(Reader &In, const char *Attribute) : Attribute(Attribute) {
    for (const std::string &Name : readWords(In))
      Names.insert(Name);
  }

  bool empty() const { return Names.empty(); }

  bool has(const llvm::Function &F) const {
    return !Names.empty() && Names.contains(unnumberedName(F));
  }

  void mark(llvm::Module &M) const {
    for (llvm::Function &F : M)
      if (!F.isDeclaration() && has(F))
        F.addFnAttr(Attribute);
  }

private:
  const char *Attribute;
  llvm::StringSet<> Names;
};

/// Each hot function's name, with the checksums of its cold blocks.
class HotFunctions {
public:
  explicit HotFunctions(Reader &In) {
    for (uint64_t Left = In.number<uint64_t>(); Left; --Left) {
      std::string &Cold = Blocks[In.sequence<std::string>()];
      Cold = In.sequence<std::string>();
    }
  }

  bool has(const llvm::Function &F) const {
    return !Blocks.empty() && Blocks.contains(unnumberedName(F));
  }

  void mark(llvm::Module &M, bool WithBlocks) const {
    for (llvm::Function &F : M)
      if (!F.isDeclaration() && has(F))
        F.addFnAttr(IsHot, WithBlocks ? Blocks.at(unnumberedName(F)) : "");
  }

private:
  llvm::StringMap<std::string> Blocks;
};

/// Its members stand in the file's order.
struct Model {
  explicit Model(Reader In)
      : Logs(In.number<uint64_t>()), Samples(In.number<uint64_t>()),
        Seed(In.number<uint64_t>()), OverHeuristic(In.number<uint64_t>()),
        BeforeLink(In.number<Prelink>()), StackBytes(In.number<uint64_t>()),
        Inlining(In), LinkInlining(In), InCompiles(In.number<uint64_t>()),
        Chooser(In), Registers(std::make_shared<RegisterAdvice>(In)),
        Overrides(In), Passes(readWords(In)), Protections(readWords(In)),
        Left(In, LeftAlone), FramesKept(In, KeepsFrame),
        Unshared(In, IsUnshared), Hot(In),
        EstimatesSpeed(In.number<uint64_t>()),
        NotesInlining(In.number<uint64_t>()), Optimized(In.number<Reuse>()),
        Steps(In), Lists(In.number<Listing>()), Variants(readAll<Variant>(In)) {
  }

  /// An empty one stands for LLVM's heuristic.
  const Network &inliner(Stage When, const llvm::Module &M) const {
    static const Network None{};
    const bool IsLinking = When >= Stage::ThinLink;
    if (LinkInlining.actsOn(llvm::Triple(M.getTargetTriple()).str()) &&
        (IsLinking || (When == Stage::Compile && InCompiles)))
      return LinkInlining;
    return IsLinking && !LinkInlining.empty() ? None : Inlining;
  }
  bool leavesInlining(const llvm::Function &F) const {
    return Left.has(F) || FramesKept.has(F);
  }
  bool advises() const {
    return !Inlining.empty() || !LinkInlining.empty() || !Overrides.empty() ||
           BeforeLink == Prelink::Deferred || Logs || NotesInlining;
  }
  bool decidesInlining(Stage When, const llvm::Module &M) const {
    return !inliner(When, M).empty() || !Overrides.empty() || Logs;
  }
  bool mayChangeInlining(Stage When, const llvm::Module &M) const {
    if (When == Stage::BeforeLink && BeforeLink >= Prelink::Heuristic)
      return false;
    return !inliner(When, M).empty() || !Overrides.empty();
  }
  bool changesFunctions() const {
    return !Steps.empty() || !Variants.empty() || !Chooser.empty() ||
           !Registers->empty();
  }
  bool finishes() const {
    return changesFunctions() || !Passes.empty() || Lists != Listing::None;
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
  Network Inlining, LinkInlining;
  /// Whether `LinkInlining` also decides in a compile without LTO.
  bool InCompiles;
  StepChooser Chooser;
  /// The code generator needs it when the rest is gone.
  std::shared_ptr<const RegisterAdvice> Registers;
  InliningRules Overrides;
  std::vector<std::string> Passes, Protections;
  LeftFunctions Left, FramesKept, Unshared;
  HotFunctions Hot;
  bool EstimatesSpeed, NotesInlining;
  Reuse Optimized;
  StepTable Steps;
  Listing Lists;
  /// With any, the input is a shard, and this compile is a trial.
  std::vector<Variant> Variants;
};

} // namespace compiler_opt
