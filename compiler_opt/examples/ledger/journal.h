// A double-entry journal and the reports drawn from it.
#pragma once

#include "units.h"

#include <functional>
#include <iosfwd>
#include <map>
#include <stdexcept>

struct Posting {
  std::string account;
  Money amount;

  bool is_under(const std::string &parent) const {
    return account == parent || account.rfind(parent + ':', 0) == 0;
  }
};

struct Transaction {
  Date date;
  std::string payee;
  std::vector<Posting> postings;
};

class JournalError : public std::runtime_error {
public:
  JournalError(const std::string &subject, const std::string &problem)
      : std::runtime_error(subject + ": " + problem) {}
};

class Journal {
public:
  using Listener = std::function<void(const Transaction &)>;

  void subscribe(Listener listener) {
    listeners_.push_back(std::move(listener));
  }
  void post(Transaction transaction);
  void post_monthly(Transaction transaction, int months);
  void import(const std::string &text);

  template <typename Visit> void for_each_posting(Visit visit) const {
    for (const Transaction &transaction : transactions_)
      for (const Posting &posting : transaction.postings)
        visit(transaction, posting);
  }

private:
  std::vector<Transaction> transactions_;
  std::vector<Listener> listeners_;
};

void print_balances(std::ostream &out, const Journal &journal);
void print_register(std::ostream &out, const Journal &journal,
                    const std::string &account);
void print_overspending(std::ostream &out, const Journal &journal,
                        const std::map<std::string, Money> &monthly_limits);
