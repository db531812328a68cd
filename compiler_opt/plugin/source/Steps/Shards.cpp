// Cuts a module into shards, and compiles copies of a shard's functions.
#include "Steps/Shards.h"
#include "Steps/FunctionFeatures.h"
#include "Support/Append.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace compiler_opt {

// About half a second of code generation.
constexpr size_t ShardInstructions = 8000;

static std::string shardOf(const Module &M,
                           ArrayRef<const Function *> Members) {
  SmallPtrSet<const GlobalValue *, 32> Wanted(Members.begin(), Members.end());
  ValueToValueMapTy Copies;
  auto Shard = CloneModule(M, Copies, [&](const GlobalValue *Global) {
    // A copy from a short constant becomes stores of its content.
    auto *Data = dyn_cast<GlobalVariable>(Global);
    if (Data && Data->isConstant() && Data->hasInitializer())
      if (auto *Content = dyn_cast<ConstantDataArray>(Data->getInitializer()))
        return Content->getRawDataValues().size() <= 128;
    return Wanted.contains(Global);
  });
  // Even a trial runs the pass that deletes such a function when nothing uses
  // it.
  for (Function &F : *Shard)
    F.removeFnAttr(Attribute::AlwaysInline);
  StripDebugInfo(*Shard);
  Shard->setModuleInlineAsm("");
  Shard->setModuleIdentifier("shard");
  for (GlobalObject &Global : make_early_inc_range(Shard->global_objects())) {
    Global.removeDeadConstantUsers();
    if (Global.use_empty() &&
        (Global.isDeclaration() || !isa<Function>(Global)))
      Global.eraseFromParent();
  }
  std::string Bitcode;
  raw_string_ostream Out(Bitcode);
  WriteBitcodeToFile(*Shard, Out);
  return Bitcode;
}

void listFunctions(const Module &M, const std::string &Path, bool WithBitcode) {
  std::vector<const Function *> Members;
  std::string Listing;
  size_t Instructions = 0;
  auto Flush = [&] {
    std::string Bitcode = WithBitcode ? shardOf(M, Members) : "";
    uint64_t Lengths[] = {Listing.size(), Bitcode.size()};
    std::string Head(reinterpret_cast<char *>(Lengths), sizeof Lengths);
    appendToFile(Path, Head + Listing + Bitcode);
    Members.clear(), Listing.clear(), Instructions = 0;
  };
  for (const Function &F : M) {
    if (!takesSteps(F))
      continue;
    Members.push_back(&F);
    Instructions += F.getInstructionCount();
    std::string Features;
    if (WithBitcode)
      for (int64_t Value : FunctionFeatures(F).Values)
        Features += std::to_string(Value) + " ";
    for (const std::string &Field :
         {F.getName().str(), unnumberedName(F).str(),
          std::to_string(shapeOf(F)), std::to_string(F.getInstructionCount()),
          Features})
      Listing.append(Field).push_back('\0');
    if (Instructions >= ShardInstructions)
      Flush();
  }
  if (!Members.empty())
    Flush();
}

void tryVariants(Module &M, ArrayRef<Variant> Variants,
                 const Observer &OnFunction, PassBuilder &Builder,
                 FunctionAnalysisManager &Analyses) {
  std::vector<Function *> Copies;
  for (const Variant &V : Variants) {
    Function *Original = M.getFunction(V.Function);
    if (!Original || Original->isDeclaration())
      fail("the shard lacks %s", V.Function.c_str());
    ValueToValueMapTy Mapping;
    Function *Copy = CloneFunction(Original, Mapping);
    Copy->setName(TrialPrefix + Twine(Copies.size()));
    Copy->setLinkage(GlobalValue::ExternalLinkage);
    Copy->setSection("");
    Copy->setComdat(M.getOrInsertComdat(Copy->getName()));
    Copies.push_back(Copy);
  }
  for (Function &F : M)
    if (!F.isDeclaration() && !F.getName().starts_with(TrialPrefix)) {
      Analyses.clear(F, F.getName());
      F.deleteBody();
      F.setComdat(nullptr);
    }
  for (auto [Copy, V] : zip(Copies, Variants)) {
    OnFunction(Copy->getName());
    applySteps(*Copy, V.Steps, Builder, Analyses);
  }
}

} // namespace compiler_opt
