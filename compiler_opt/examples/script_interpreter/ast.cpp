// The expression node types and how each one evaluates.
#include "ast.h"

namespace {

struct Literal final : Expr {
  Value value;
  explicit Literal(Value value) : value(std::move(value)) {}
  Value evaluate(const ScopePtr &) const override { return value; }
};

struct Variable final : Expr {
  std::string name;
  explicit Variable(std::string name) : name(std::move(name)) {}
  Value evaluate(const ScopePtr &scope) const override {
    return scope->lookup(name);
  }
};

struct Binary final : Expr {
  std::string op;
  ExprPtr left, right;
  Binary(std::string op, ExprPtr left, ExprPtr right)
      : op(std::move(op)), left(std::move(left)), right(std::move(right)) {}

  long arithmetic(long a, long b) const {
    switch (op.front()) {
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '*':
      return a * b;
    case '<':
      return a < b;
    case '>':
      return a > b;
    case '=':
      return a == b;
    }
    if (b == 0)
      throw ScriptError("division by zero");
    return op == "/" ? a / b : a % b;
  }

  Value evaluate(const ScopePtr &scope) const override {
    Value a = left->evaluate(scope);
    Value b = right->evaluate(scope);
    if (op == "+" && (a.isString() || b.isString()))
      return {a.show() + b.show()};
    long first = a.number();
    return {arithmetic(first, b.number())};
  }
};

struct If final : Expr {
  ExprPtr condition, yes, no;
  If(ExprPtr condition, ExprPtr yes, ExprPtr no)
      : condition(std::move(condition)), yes(std::move(yes)),
        no(std::move(no)) {}
  Value evaluate(const ScopePtr &scope) const override {
    return (condition->evaluate(scope).number() ? yes : no)->evaluate(scope);
  }
};

struct Let final : Expr {
  std::string name;
  ExprPtr value;
  Let(std::string name, ExprPtr value)
      : name(std::move(name)), value(std::move(value)) {}
  Value evaluate(const ScopePtr &scope) const override {
    scope->define(name, value->evaluate(scope));
    return scope->lookup(name);
  }
};

struct Lambda final : Expr {
  std::vector<std::string> parameters;
  std::shared_ptr<const Expr> body;
  Lambda(std::vector<std::string> parameters, ExprPtr body)
      : parameters(std::move(parameters)), body(std::move(body)) {}
  Value evaluate(const ScopePtr &scope) const override {
    return {
        Function([names = parameters, code = body, scope](const List &args) {
          checkArity(args, names.size());
          auto frame = std::make_shared<Scope>(scope);
          for (std::size_t i = 0; i < args.size(); ++i)
            frame->define(names[i], args[i]);
          return code->evaluate(frame);
        })};
  }
};

struct Call final : Expr {
  ExprPtr callee;
  std::vector<ExprPtr> arguments;
  Call(ExprPtr callee, std::vector<ExprPtr> arguments)
      : callee(std::move(callee)), arguments(std::move(arguments)) {}
  Value evaluate(const ScopePtr &scope) const override {
    List values;
    for (const ExprPtr &argument : arguments)
      values.push_back(argument->evaluate(scope));
    return callee->evaluate(scope).call(values);
  }
};

} // namespace

ExprPtr makeLiteral(Value value) {
  return std::make_unique<Literal>(std::move(value));
}
ExprPtr makeVariable(std::string name) {
  return std::make_unique<Variable>(std::move(name));
}
ExprPtr makeBinary(std::string op, ExprPtr left, ExprPtr right) {
  return std::make_unique<Binary>(std::move(op), std::move(left),
                                  std::move(right));
}
ExprPtr makeIf(ExprPtr condition, ExprPtr yes, ExprPtr no) {
  return std::make_unique<If>(std::move(condition), std::move(yes),
                              std::move(no));
}
ExprPtr makeLet(std::string name, ExprPtr value) {
  return std::make_unique<Let>(std::move(name), std::move(value));
}
ExprPtr makeLambda(std::vector<std::string> parameters, ExprPtr body) {
  return std::make_unique<Lambda>(std::move(parameters), std::move(body));
}
ExprPtr makeCall(ExprPtr callee, std::vector<ExprPtr> arguments) {
  return std::make_unique<Call>(std::move(callee), std::move(arguments));
}
