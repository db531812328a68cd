// The record of one inliner run, for training. plugin/log.py reads it.
#pragma once

#include "Model/InliningRules.h"
#include "Support/Append.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/Support/raw_ostream.h"

#include <string>
#include <vector>

namespace compiler_opt {

class Log {
public:
  Log(std::string Path, const llvm::Module &M,
      llvm::ArrayRef<llvm::StringRef> Features)
      : Path(std::move(Path)), Width(Features.size()) {
    addName(M.getModuleIdentifier());
    for (llvm::StringRef Name : Features)
      addName(Name);
  }

  void addDecision(llvm::CallBase &Call, llvm::ArrayRef<int64_t> Values,
                   double Keep, double Inline, bool Inlines, int64_t Rule) {
    llvm::append_range(Rows, Values);
    Rows.insert(Rows.end(), {Inlines, Rule, indexOf(*Call.getCaller()),
                             indexOf(*Call.getCalledFunction())});
    Logits.insert(Logits.end(), {Keep, Inline});
  }

  /// Appends, since the inliner may run more than once, and on several threads.
  ~Log() {
    std::string Block;
    llvm::raw_string_ostream Out(Block);
    write(Out, std::vector<uint64_t>{Width, Logits.size() / 2, Names.size()});
    write(Out, Rows);
    write(Out, Logits);
    write(Out, Names);
    appendToFile(Path, Block);
  }

private:
  template <typename Sequence>
  static void write(llvm::raw_ostream &Out, const Sequence &Items) {
    Out.write(reinterpret_cast<const char *>(Items.data()),
              Items.size() * sizeof Items[0]);
  }

  void addName(llvm::StringRef Name) {
    Names.append(Name.data(), Name.size()).push_back('\0');
  }

  int64_t indexOf(const llvm::Function &F) {
    auto [Entry, IsNew] = Functions.try_emplace(F.getName(), Functions.size());
    if (IsNew) {
      addName(F.getName());
      addName(owningFile(F));
    }
    return Entry->second;
  }

  std::string Path;
  size_t Width;
  llvm::StringMap<int64_t> Functions;
  /// The module's name, the features', and then each function's name and file.
  /// NULs end them.
  std::string Names;
  std::vector<int64_t> Rows;
  std::vector<double> Logits;
};

} // namespace compiler_opt
