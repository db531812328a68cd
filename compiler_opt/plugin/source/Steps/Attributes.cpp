// The steps that give one function what a flag of clang's would give them all.
//
// - attribute:no-jump-tables=true is as -fno-jump-tables. Any attribute works.
// - optsize and minsize are as -Os and -Oz, for the code generator alone.
// - frame-pointer:all is as -fno-omit-frame-pointer.
// - frame-pointer:none takes back a frame pointer that we added.
#include "Steps/Steps.h"

using namespace llvm;

namespace compiler_opt {

void setFramePointer(Function &F, StringRef Kind) {
  constexpr const char *IsOurs = "compiler-opt-frame-pointer";
  StringRef Own = F.getFnAttribute("frame-pointer").getValueAsString();
  if (isCalledOften(F) ||
      (!Own.empty() && Own != "none" && !F.hasFnAttribute(IsOurs)))
    return;
  F.addFnAttr(IsOurs);
  F.addFnAttr("frame-pointer", Kind);
}

static void addAttribute(Function &F, StringRef Setting, StepContext) {
  auto [Key, Value] = Setting.split('=');
  F.addFnAttr(Key, Value);
}

static void chooseFramePointer(Function &F, StringRef Kind, StepContext) {
  setFramePointer(F, Kind);
}

static void generateAsOs(Function &F, StringRef, StepContext) {
  F.removeFnAttr(Attribute::MinSize);
  F.addFnAttr(Attribute::OptimizeForSize);
}

static void generateAsOz(Function &F, StringRef, StepContext) {
  F.addFnAttr(Attribute::MinSize);
}

static StepVerb AttributeVerb("attribute", addAttribute);
static StepVerb FramePointerVerb("frame-pointer", chooseFramePointer);
static StepVerb OptsizeVerb("optsize", generateAsOs);
static StepVerb MinsizeVerb("minsize", generateAsOz);

} // namespace compiler_opt
