// Tokens of the scripting language.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

struct ScriptError : std::runtime_error {
  explicit ScriptError(const std::string &message)
      : std::runtime_error(message) {}
};

struct Token {
  enum class Kind { Number, String, Name, Symbol, End };
  Kind kind;
  std::string text;
  int column;

  bool isSymbol(std::string_view symbol) const {
    return kind == Kind::Symbol && text == symbol;
  }
};

std::vector<Token> tokenize(std::string_view source);
