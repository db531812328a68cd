// Builds expression trees from tokens by precedence climbing.
#include "ast.h"

namespace {

int precedenceOf(const Token &token) {
  if (token.isSymbol("*") || token.isSymbol("/") || token.isSymbol("%"))
    return 3;
  if (token.isSymbol("+") || token.isSymbol("-"))
    return 2;
  if (token.isSymbol("==") || token.isSymbol("<") || token.isSymbol(">"))
    return 1;
  return 0;
}

class Parser {
public:
  explicit Parser(std::vector<Token> tokens) : tokens(std::move(tokens)) {}

  ExprPtr line() {
    ExprPtr result = expression();
    take(Token::Kind::End, "end of line");
    return result;
  }

private:
  const Token &peek() const { return tokens[position]; }

  ScriptError unexpected(const std::string &wanted) const {
    return ScriptError("column " + std::to_string(peek().column) +
                       ": expected " + wanted + ", found " + peek().text);
  }

  bool match(std::string_view symbol) {
    bool found = peek().isSymbol(symbol);
    position += found;
    return found;
  }

  void require(const char *symbol) {
    if (!match(symbol))
      throw unexpected(symbol);
  }

  std::string take(Token::Kind kind, const char *description) {
    if (peek().kind != kind)
      throw unexpected(description);
    return tokens[position++].text;
  }

  template <typename ParseItem> auto listUntilParen(ParseItem parseItem) {
    std::vector<decltype(parseItem())> items;
    while (!match(")")) {
      if (!items.empty())
        require(",");
      items.push_back(parseItem());
    }
    return items;
  }

  ExprPtr expression(int minimum = 1) {
    ExprPtr left = primary();
    while (match("("))
      left = makeCall(std::move(left),
                      listUntilParen([&] { return expression(); }));
    while (precedenceOf(peek()) >= minimum) {
      const Token &op = tokens[position++];
      ExprPtr right = expression(precedenceOf(op) + 1);
      left = makeBinary(op.text, std::move(left), std::move(right));
    }
    return left;
  }

  ExprPtr primary() {
    if (match("let")) {
      std::string name = take(Token::Kind::Name, "a name");
      require("=");
      return makeLet(std::move(name), expression());
    }
    if (match("fn")) {
      require("(");
      auto names = listUntilParen(
          [&] { return take(Token::Kind::Name, "a parameter"); });
      require("=>");
      return makeLambda(std::move(names), expression());
    }
    if (match("if")) {
      ExprPtr condition = expression();
      require("then");
      ExprPtr yes = expression();
      require("else");
      return makeIf(std::move(condition), std::move(yes), expression());
    }
    if (match("(")) {
      ExprPtr inner = expression();
      require(")");
      return inner;
    }
    if (peek().kind == Token::Kind::Number)
      return makeLiteral({std::stol(tokens[position++].text)});
    if (peek().kind == Token::Kind::String)
      return makeLiteral({tokens[position++].text});
    return makeVariable(take(Token::Kind::Name, "an expression"));
  }

  std::vector<Token> tokens;
  std::size_t position = 0;
};

} // namespace

ExprPtr parseExpression(std::vector<Token> tokens) {
  return Parser(std::move(tokens)).line();
}
