// Adds to a file that several threads write.
#pragma once

#include "Support/Fail.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <mutex>

namespace compiler_opt {

inline void appendToFile(const std::string &Path, llvm::StringRef Content) {
  static std::mutex OneAtATime; // ThinLTO runs several threads.
  std::lock_guard<std::mutex> Lock(OneAtATime);
  std::error_code Error;
  llvm::raw_fd_ostream Out(Path, Error, llvm::sys::fs::OF_Append);
  if (!Error) {
    Out << Content;
    Out.close();
    Error = Out.error();
  }
  if (Error)
    fail("cannot write %s: %s", Path.c_str(), Error.message().c_str());
}

} // namespace compiler_opt
