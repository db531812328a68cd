// Gives a frame pointer to each function that makes calls. Its unwind entry
// then need not follow the stack pointer, and on x86-64 its locals have shorter
// addresses.
//
//   sub $40, %rsp                 push %rbp; mov %rsp, %rbp; sub $48, %rsp
//   mov %eax, 12(%rsp)       =>   mov %eax, -4(%rbp)
#include "Passes/Passes.h"
#include "Steps/Steps.h"

using namespace llvm;

namespace compiler_opt {

static void framePointers(Module &M, ModuleAnalysisManager &, PassContext &) {
  for (Function &F : M)
    if (takesSteps(F) && mayDeepen(F))
      setFramePointer(F, "non-leaf");
}

static NamedPass FramePointersPass("frame-pointers", Moment::AfterOptimizer,
                                   framePointers);

} // namespace compiler_opt
