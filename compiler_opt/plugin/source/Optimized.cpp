// Lets a search's trial of code generation skip the optimiser of a full-LTO
// link. One link saves the optimised module, and a later one takes that for its
// own. The linker has by then resolved its symbols as it always does.
#include "Pipeline.h"
#include "Support/Append.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace compiler_opt {

void saveOptimized(const Module &M, const std::string &Path) {
  std::string Bitcode;
  raw_string_ostream Out(Bitcode);
  // The code generator follows the order of each value's uses.
  WriteBitcodeToFile(M, Out, /*ShouldPreserveUseListOrder=*/true);
  appendToFile(Path, Bitcode);
}

static void eraseContents(Module &M) {
  M.dropAllReferences();
  for (GlobalValue &Each : make_early_inc_range(M.global_values())) {
    Each.removeDeadConstantUsers();
    Each.replaceAllUsesWith(PoisonValue::get(Each.getType()));
    Each.eraseFromParent();
  }
  for (NamedMDNode &Each : make_early_inc_range(M.named_metadata()))
    M.eraseNamedMetadata(&Each);
  M.getComdatSymbolTable().clear();
}

/// Everything is moved and not copied, so its uses keep their order.
void loadOptimized(Module &M, const std::string &Path) {
  eraseContents(M);
  auto File = MemoryBuffer::getFile(Path);
  if (!File)
    fail("cannot read %s", Path.c_str());
  auto Read = parseBitcodeFile(**File, M.getContext());
  if (!Read)
    fail("%s: %s", Path.c_str(), toString(Read.takeError()).c_str());
  Module &Saved = **Read;
  for (GlobalObject &Each : Saved.global_objects())
    if (const Comdat *Old = Each.getComdat()) {
      Each.setComdat(M.getOrInsertComdat(Old->getName()));
      Each.getComdat()->setSelectionKind(Old->getSelectionKind());
    }
  M.getFunctionList().splice(M.end(), Saved.getFunctionList());
  for (GlobalVariable &Each : make_early_inc_range(Saved.globals()))
    Each.removeFromParent(), M.insertGlobalVariable(&Each);
  for (GlobalAlias &Each : make_early_inc_range(Saved.aliases()))
    Each.removeFromParent(), M.insertAlias(&Each);
  for (GlobalIFunc &Each : make_early_inc_range(Saved.ifuncs()))
    Each.removeFromParent(), M.insertIFunc(&Each);
  for (const NamedMDNode &Each : Saved.named_metadata()) {
    NamedMDNode &Own = *M.getOrInsertNamedMetadata(Each.getName());
    for (const MDNode *Operand : Each.operands())
      Own.addOperand(const_cast<MDNode *>(Operand));
  }
  M.setModuleInlineAsm(Saved.getModuleInlineAsm());
}

} // namespace compiler_opt
