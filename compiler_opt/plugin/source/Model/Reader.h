// Reads the file that model_file.py writes.
#pragma once

#include "Support/Fail.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/MemoryBuffer.h"

#include <algorithm>
#include <string>
#include <vector>

namespace compiler_opt {

/// Reads a file whose checksum has shown it to be whole.
class Reader {
public:
  explicit Reader(const std::string &Path) {
    const char *Fix = "Run `compiler-opt flags` again, and copy all its files.";
    auto File = llvm::MemoryBuffer::getFile(Path);
    if (!File)
      fail("cannot read the policy %s: %s. %s", Path.c_str(),
           File.getError().message().c_str(), Fix);
    Buffer = std::move(*File);
    Rest = Buffer->getBuffer();
    bool IsLongEnough = Rest.size() > sizeof(uint64_t);
    uint64_t Checksum = IsLongEnough ? number<uint64_t>() : 0;
    if (!IsLongEnough ||
        Checksum != llvm::crc32(llvm::arrayRefFromStringRef(Rest)))
      fail("the policy %s is damaged. %s", Path.c_str(), Fix);
  }

  template <typename T> T number() {
    T Value;
    take(&Value, sizeof Value);
    return Value;
  }

  template <typename Sequence> Sequence sequence() {
    Sequence Items(number<uint64_t>(), {});
    take(Items.data(), Items.size() * sizeof Items[0]);
    return Items;
  }

private:
  void take(void *Into, size_t Size) {
    std::copy_n(Rest.data(), std::min(Size, Rest.size()),
                static_cast<char *>(Into));
    Rest = Rest.substr(Size);
  }

  std::unique_ptr<llvm::MemoryBuffer> Buffer;
  llvm::StringRef Rest;
};

inline std::vector<std::string> readWords(Reader &In) {
  std::vector<std::string> Words(In.number<uint64_t>());
  for (std::string &Word : Words)
    Word = In.sequence<std::string>();
  return Words;
}

} // namespace compiler_opt
