// What LLVM would make of a module without us. It is found by optimising a
// copy.
#pragma once

#include "Support/Functions.h"
#include "Unsafe/Unsafe.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Passes/OptimizationLevel.h"

namespace compiler_opt {

/// Which pipeline of a build the plugin is in.
enum class Stage { Compile, BeforeLink, ThinLink, FullLink };

class StockBuild {
public:
  StockBuild(const llvm::Module &, const llvm::PassBuilder &,
             llvm::OptimizationLevel, Stage);

  bool defines(const llvm::GlobalValue &Global) const {
    return Defined.contains(Global.getName());
  }

  /// Whether the caller's section still calls this function of another.
  bool keepsCallsLike(const llvm::CallBase &Call) const {
    auto Found = Called.find(namedSection(*Call.getCaller()));
    return Found != Called.end() &&
           Found->second.contains(Call.getCalledFunction()->getName());
  }

  bool callsFromOtherSection(const llvm::Function &F) const {
    return llvm::any_of(Called, [&](const auto &OfSection) {
      return OfSection.second.contains(F.getName());
    });
  }

  bool callsAcrossSections() const { return !Called.empty(); }

private:
  llvm::StringSet<> Defined;
  /// By the caller's section.
  llvm::StringMap<llvm::StringSet<>> Called;
};

} // namespace compiler_opt
