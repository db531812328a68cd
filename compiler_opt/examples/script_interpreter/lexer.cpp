// Splits script text into tokens.
#include "lexer.h"

#include <cctype>
#include <set>

static bool isDigit(unsigned char c) { return std::isdigit(c); }
static bool isNamePart(unsigned char c) { return std::isalnum(c) || c == '_'; }

static bool isReserved(std::string_view text) {
  static const std::set<std::string_view> reserved = {
      "let", "fn", "if", "then", "else", "==", "<", ">", "+",
      "-",   "*",  "/",  "%",    "(",    ")",  ",", "=", "=>"};
  return reserved.count(text) != 0;
}

template <typename Predicate>
static std::string takeWhile(std::string_view &rest, Predicate matches) {
  std::size_t length = 0;
  while (length < rest.size() && matches(rest[length]))
    ++length;
  std::string taken(rest.substr(0, length));
  rest.remove_prefix(length);
  return taken;
}

static std::string takeString(std::string_view &rest) {
  rest.remove_prefix(1);
  std::string text = takeWhile(rest, [](char c) { return c != '\''; });
  if (rest.empty())
    throw ScriptError("unterminated string");
  rest.remove_prefix(1);
  return text;
}

static std::string takeSymbol(std::string_view &rest) {
  for (std::size_t length : {2, 1}) {
    std::string symbol(rest.substr(0, length));
    if (isReserved(symbol)) {
      rest.remove_prefix(symbol.size());
      return symbol;
    }
  }
  throw ScriptError(std::string("stray character ") + rest.front());
}

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  std::string_view rest = source;
  for (;;) {
    takeWhile(rest, [](unsigned char c) { return std::isspace(c); });
    int column = static_cast<int>(source.size() - rest.size()) + 1;
    if (rest.empty() || rest.front() == '#') {
      tokens.push_back({Token::Kind::End, "end of line", column});
      return tokens;
    }
    if (isDigit(rest.front())) {
      tokens.push_back({Token::Kind::Number, takeWhile(rest, isDigit), column});
    } else if (isNamePart(rest.front())) {
      std::string word = takeWhile(rest, isNamePart);
      auto kind = isReserved(word) ? Token::Kind::Symbol : Token::Kind::Name;
      tokens.push_back({kind, std::move(word), column});
    } else if (rest.front() == '\'') {
      tokens.push_back({Token::Kind::String, takeString(rest), column});
    } else {
      tokens.push_back({Token::Kind::Symbol, takeSymbol(rest), column});
    }
  }
}
