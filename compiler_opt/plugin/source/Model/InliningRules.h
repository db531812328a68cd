// The rules that override a policy's decisions (recipe/tuning.py).
#pragma once

#include "Model/Reader.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"

#include <tuple>

namespace compiler_opt {

/// ThinLTO adds ".llvm.HASH" to a static function that other modules may call.
inline llvm::StringRef stableName(const llvm::Function &F) {
  return F.getName().split(".llvm.").first;
}

/// The file that tells a static function from others of its name.
inline llvm::StringRef owningFile(const llvm::Function &F) {
  return F.hasLocalLinkage() ? F.getParent()->getSourceFileName()
                             : llvm::StringRef();
}

class InliningRules {
public:
  struct Rule {
    int64_t Index;
    bool Inlines;
  };

  explicit InliningRules(Reader &In) {
    for (uint64_t Left = In.number<uint64_t>(); Left; --Left)
      Names.try_emplace(In.sequence<std::string>(), Names.size() + 1);
    auto Table = In.sequence<std::vector<int64_t>>();
    for (size_t Row = 0; Row + 3 < Table.size(); Row += 4)
      Rules[{Table[Row], Table[Row + 1], Table[Row + 2]}] = {
          int64_t(Row / 4), bool(Table[Row + 3])};
  }

  bool empty() const { return Rules.empty(); }

  /// How often each caller has been asked about each callee.
  using Counts = llvm::DenseMap<std::pair<int64_t, int64_t>, int64_t>;

  /// The most specific rule for a call, or null.
  const Rule *find(const llvm::CallBase &Call, Counts &Seen) const {
    int64_t Callee = empty() ? 0 : idOf(*Call.getCalledFunction());
    if (!Callee)
      return nullptr;
    int64_t Caller = idOf(*Call.getCaller());
    int64_t Ordinal = Caller ? ++Seen[{Callee, Caller}] : 0;
    for (Key K : {Key{Callee, Caller, Ordinal}, Key{Callee, Caller, 0},
                  Key{Callee, 0, 0}})
      if (auto Found = Rules.find(K); Found != Rules.end())
        return &Found->second;
    return nullptr;
  }

private:
  /// Zero for a function that no rule names. A rule gives only the end of a
  /// file's path, so that the sources may move; the longest match counts.
  int64_t idOf(const llvm::Function &F) const {
    for (llvm::StringRef File = owningFile(F); !File.empty();
         File = File.split('/').second)
      if (int64_t Id = Names.lookup((stableName(F) + "@" + File).str()))
        return Id;
    return Names.lookup(stableName(F));
  }

  using Key = std::tuple<int64_t, int64_t, int64_t>;
  llvm::StringMap<int64_t> Names;
  llvm::DenseMap<Key, Rule> Rules;
};

} // namespace compiler_opt
