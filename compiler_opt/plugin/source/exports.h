// An object holds an inline function or a template instance only if a call of
// it is left. Others may count on that copy, so inlining must not change which
// of them an object offers.
#pragma once

#include "stock_build.h"
#include "llvm/Demangle/Demangle.h"

namespace {

bool isForSharedLibrary(const llvm::Module &M) {
  return M.getPICLevel() != llvm::PICLevel::NotPIC &&
         M.getPIELevel() == llvm::PIELevel::Default;
}

/// Whether a shared library would export it, if its object had a copy.
bool isExportedIfKept(const llvm::GlobalValue &Global) {
  return Global.hasLinkOnceLinkage() && !Global.hasHiddenVisibility() &&
         isForSharedLibrary(*Global.getParent());
}

/// Whether a file that sees only its declaration may call this copy. The
/// standard library's headers define a function wherever it is called.
bool mayBeBorrowed(const llvm::GlobalValue &Global) {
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
bool isOfferedIfKept(const llvm::GlobalValue &Global) {
  if (!isExportedIfKept(Global) && !mayBeBorrowed(Global))
    return false;
  llvm::Triple Target(Global.getParent()->getTargetTriple());
  return Target.isOSBinFormatELF() || Target.isOSBinFormatWasm();
}

/// Keeps each copy that the stock build has, even if no call is left.
void keepCopies(llvm::Module &M, const StockBuild &Stock) {
  for (llvm::GlobalValue &Global : M.global_values())
    if (Stock.defines(Global) && isOfferedIfKept(Global))
      Global.setLinkage(
          llvm::GlobalValue::getWeakLinkage(Global.hasLinkOnceODRLinkage()));
}

/// Hides each copy that the stock build lacks. It takes another name, because a
/// linker would also hide the copies that other objects export.
void hideNewCopies(llvm::Module &M, const StockBuild &Stock) {
  using namespace llvm;
  if (!Triple(M.getTargetTriple()).isOSBinFormatELF())
    return;
  for (GlobalObject &Copy : M.global_objects()) {
    if (!isExportedIfKept(Copy) || Stock.defines(Copy))
      continue;
    auto *F = dyn_cast<Function>(&Copy);
    const bool IsAddressUnseen =
        Copy.hasGlobalUnnamedAddr() || (F && !F->hasAddressTaken());
    if (!IsAddressUnseen || !Copy.hasComdat() ||
        Copy.getComdat()->getUsers().size() > 1)
      continue;
    // ThinLTO marks its hidden symbols in this way, so tools know the suffix.
    Copy.setName(Copy.getName() + ".llvm.0");
    Copy.setComdat(M.getOrInsertComdat(Copy.getName()));
    Copy.setVisibility(GlobalValue::HiddenVisibility);
  }
}

} // namespace
