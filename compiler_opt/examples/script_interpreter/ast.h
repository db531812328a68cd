// The expression tree and the functions that build it.
#pragma once

#include "runtime.h"

class Expr {
public:
  virtual ~Expr() = default;
  virtual Value evaluate(const ScopePtr &scope) const = 0;
};

using ExprPtr = std::unique_ptr<Expr>;

ExprPtr makeLiteral(Value value);
ExprPtr makeVariable(std::string name);
ExprPtr makeBinary(std::string op, ExprPtr left, ExprPtr right);
ExprPtr makeIf(ExprPtr condition, ExprPtr yes, ExprPtr no);
ExprPtr makeLet(std::string name, ExprPtr value);
ExprPtr makeLambda(std::vector<std::string> parameters, ExprPtr body);
ExprPtr makeCall(ExprPtr callee, std::vector<ExprPtr> arguments);

ExprPtr parseExpression(std::vector<Token> tokens);
