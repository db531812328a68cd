// A policy's networks for the register allocator.
#pragma once

#include "Model/Network.h"
#include "llvm/IR/Module.h"

namespace compiler_opt {

struct RegisterAdvice {
  explicit RegisterAdvice(Reader &In)
      : Eviction(In), Priority(In), AsksForPriority(In.number<uint64_t>()) {}

  bool empty() const {
    return Eviction.empty() && Priority.empty() && !AsksForPriority;
  }

  Network Eviction, Priority;
  /// In training, a channel stands in for the network.
  bool AsksForPriority;
};

/// Has them advise on this module, in the code generator that comes next on
/// this thread. `Stem` names the channel.
void adviseRegisters(llvm::Module &, std::shared_ptr<const RegisterAdvice>,
                     const std::string &Stem);

} // namespace compiler_opt
