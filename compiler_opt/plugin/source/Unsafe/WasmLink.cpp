// Gets into wasm-ld's LTO. It takes no pass plugins, but `-mllvm -load` loads a
// library, and every pipeline asks its target machine for callbacks.

#include "Support/Fail.h"
#include "Unsafe/Unsafe.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

namespace compiler_opt::unsafe {
namespace {

using AddCallbacks = void (*)(llvm::TargetMachine *, llvm::PassBuilder &);

AddCallbacks TargetsCallbacks;
std::function<void(llvm::PassBuilder &)> OurCallbacks;
llvm::Target::TargetMachineCtorTy CreateWasmMachine;

/// Its class is final and private, so the entry of its virtual table is
/// changed.
void addOurCallbacksTo(llvm::TargetMachine &Machine) {
  auto Member = &llvm::TargetMachine::registerPassBuilderCallbacks;
  uintptr_t Offset = *reinterpret_cast<uintptr_t *>(&Member) & ~uintptr_t(1);
  uintptr_t Entry = *reinterpret_cast<uintptr_t *>(&Machine) + Offset;
  uintptr_t Page = getpagesize();
  if (mprotect(reinterpret_cast<void *>(Entry / Page * Page), Page,
               PROT_READ | PROT_WRITE))
    fail("cannot reach wasm-ld's optimiser: %s", strerror(errno));
  TargetsCallbacks =
      std::exchange(*reinterpret_cast<AddCallbacks *>(Entry),
                    [](llvm::TargetMachine *Own, llvm::PassBuilder &Builder) {
                      TargetsCallbacks(Own, Builder);
                      OurCallbacks(Builder);
                    });
}

} // namespace

void hookWasmMachines(std::function<void(llvm::PassBuilder &)> Callbacks) {
  using namespace llvm;
  OurCallbacks = std::move(Callbacks);
  // wasm32 and wasm64 have one class of machine, and so one way to make it.
  for (const Target &Each : TargetRegistry::targets())
    if (StringRef(Each.getName()).starts_with("wasm"))
      CreateWasmMachine = std::exchange(
          const_cast<Target &>(Each).TargetMachineCtorFn,
          [](const Target &T, const Triple &Name, StringRef Cpu,
             StringRef Features, const TargetOptions &Options, auto... Rest) {
            TargetMachine *Machine =
                CreateWasmMachine(T, Name, Cpu, Features, Options, Rest...);
            static std::once_flag Once;
            std::call_once(Once, [&] { addOurCallbacksTo(*Machine); });
            return Machine;
          });
}

} // namespace compiler_opt::unsafe
