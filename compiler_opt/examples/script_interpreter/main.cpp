// Feeds a script to the interpreter line by line and prints each result.
#include "ast.h"

#include <iostream>
#include <sstream>

namespace {

constexpr const char *kScript = R"(1 + 2 * (10 - 4) / 3
let fib = fn(n) => if n < 2 then n else fib(n - 1) + fib(n - 2)
map(range(0, 12), fib)
let divisors = fn(n) => filter(range(1, n + 1), fn(d) => n % d == 0)
let primes = filter(range(2, 40), fn(n) => len(divisors(n)) == 2)
fold(primes, 0, fn(sum, p) => sum + p) # closures see outer names
let twice = fn(f) => fn(x) => f(f(x))
twice(fn(s) => '<' + s + '>')('tag')
list(1, 'two', list(3, 4))
fib(1, 2)
10 / (5 - 5)
len(42)
missing + 1
if 1 then 2
3 $ 4
'open)";

class Console {
public:
  explicit Console(std::ostream &out)
      : out_(out), globals_(makeGlobalScope()) {}
  // Global functions capture the global scope, so the cycle needs breaking.
  ~Console() { globals_->clear(); }

  void run(const std::string &line) {
    out_ << '[' << ++lines_ << "] ";
    try {
      Value result = parseExpression(tokenize(line))->evaluate(globals_);
      out_ << result.show() << '\n';
    } catch (const ScriptError &error) {
      ++failures_;
      out_ << "error: " << error.what() << '\n';
    }
  }

  int lines() const { return lines_; }
  int failures() const { return failures_; }

private:
  std::ostream &out_;
  ScopePtr globals_;
  int lines_ = 0;
  int failures_ = 0;
};

} // namespace

int main() {
  Console console(std::cout);
  std::istringstream script(kScript);
  for (std::string line; std::getline(script, line);)
    console.run(line);
  std::cout << console.failures() << " of " << console.lines()
            << " lines failed\n";
}
