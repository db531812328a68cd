// An object holds an inline function or a template instance only if a call of
// it is left. These tell which of such copies others may count on.
#pragma once

#include "Support/Functions.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/TargetParser/Triple.h"

namespace compiler_opt {

inline bool isForSharedLibrary(const llvm::Module &M) {
  return M.getPICLevel() != llvm::PICLevel::NotPIC &&
         M.getPIELevel() == llvm::PIELevel::Default;
}

/// Whether a shared library would export it, if its object had a copy.
inline bool isExportedIfKept(const llvm::GlobalValue &Global) {
  return Global.hasLinkOnceLinkage() && !Global.hasHiddenVisibility() &&
         isForSharedLibrary(*Global.getParent());
}

/// Whether a file that sees only its declaration may call this copy. The
/// standard library's headers define a function wherever it is called.
inline bool mayBeBorrowed(const llvm::GlobalValue &Global) {
  using namespace llvm;
  if (!isa<Function>(Global) || !Global.hasLinkOnceLinkage() ||
      Global.getName().starts_with("_ZZ"))
    return false;
  const std::string Mangled = Global.getName().str();
  ItaniumPartialDemangler Parts;
  if (Parts.partialDemangle(Mangled.c_str()) || !Parts.isFunction())
    return !StringRef(Mangled).starts_with("__");
  std::unique_ptr<char, decltype(&free)> Text(
      Parts.getFunctionName(nullptr, nullptr), free);
  StringRef Name = Text.get();
  return !Name.starts_with("std::") && !Name.starts_with("__gnu_cxx::");
}

/// Mach-O and COFF have other rules for what is exported.
inline bool isOfferedIfKept(const llvm::GlobalValue &Global) {
  if (!isExportedIfKept(Global) && !mayBeBorrowed(Global))
    return false;
  llvm::Triple Target(Global.getParent()->getTargetTriple());
  return Target.isOSBinFormatELF() || Target.isOSBinFormatWasm();
}

} // namespace compiler_opt
