// Prints the account tree, an account's register and budget overruns.
#include "journal.h"

#include <memory>
#include <ostream>

namespace {

std::string pad_right(std::string text, std::size_t width) {
  if (text.size() < width)
    text.resize(width, ' ');
  return text;
}

std::string amount_column(Money amount) {
  std::string text = amount.str();
  return text.size() < 12 ? text.insert(0, 12 - text.size(), ' ') : text;
}

class AccountTree {
public:
  void add(std::string_view path, Money amount) {
    const std::size_t colon = path.find(':');
    auto &child = children_[std::string(path.substr(0, colon))];
    if (!child)
      child = std::make_unique<AccountTree>();
    child->total_ += amount;
    if (colon != path.npos)
      child->add(path.substr(colon + 1), amount);
  }

  void print(std::ostream &out, const std::string &indent) const {
    for (const auto &[name, child] : children_) {
      out << pad_right(indent + name, 20) << amount_column(child->total_)
          << '\n';
      child->print(out, indent + "  ");
    }
  }

private:
  Money total_;
  std::map<std::string, std::unique_ptr<AccountTree>> children_;
};

} // namespace

void print_balances(std::ostream &out, const Journal &journal) {
  AccountTree root;
  journal.for_each_posting([&](const Transaction &, const Posting &posting) {
    root.add(posting.account, posting.amount);
  });
  root.print(out, "");
}

void print_register(std::ostream &out, const Journal &journal,
                    const std::string &account) {
  Money running;
  journal.for_each_posting(
      [&](const Transaction &entry, const Posting &posting) {
        if (!posting.is_under(account))
          return;
        running += posting.amount;
        out << entry.date.str() << ' ' << pad_right(entry.payee, 16)
            << amount_column(posting.amount) << amount_column(running) << '\n';
      });
}

void print_overspending(std::ostream &out, const Journal &journal,
                        const std::map<std::string, Money> &monthly_limits) {
  std::map<std::pair<std::string, std::string>, Money> spent;
  journal.for_each_posting([&](const Transaction &entry,
                               const Posting &posting) {
    for (const auto &limit : monthly_limits)
      if (posting.is_under(limit.first))
        spent[{entry.date.str().substr(0, 7), limit.first}] += posting.amount;
  });
  for (const auto &[key, amount] : spent) {
    const Money limit = monthly_limits.at(key.second);
    if (limit < amount)
      out << key.first << ' ' << key.second << " over budget by "
          << (amount + -limit).str() << '\n';
  }
}
