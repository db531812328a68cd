// Imports transactions, checks that they balance and keeps them in date order.
#include "journal.h"

#include <algorithm>
#include <sstream>

namespace {

template <typename T>
T parse_or_throw(const std::string &text, const char *kind) {
  if (std::optional<T> value = T::parse(text))
    return *value;
  throw JournalError(text, std::string("not a valid ") + kind);
}

Money imbalance(const Transaction &transaction) {
  Money sum;
  for (const Posting &posting : transaction.postings)
    sum += posting.amount;
  return sum;
}

void read_posting(std::istream &fields, std::string account,
                  Transaction &transaction) {
  std::string text;
  Money amount = fields >> text ? parse_or_throw<Money>(text, "amount")
                                : -imbalance(transaction);
  transaction.postings.push_back({std::move(account), amount});
}

} // namespace

void Journal::post(Transaction transaction) {
  if (transaction.postings.size() < 2)
    throw JournalError(transaction.payee, "needs two postings");
  if (Money excess = imbalance(transaction); !excess.is_zero())
    throw JournalError(transaction.payee, "off by " + excess.str());
  auto position = std::upper_bound(
      transactions_.begin(), transactions_.end(), transaction.date,
      [](const Date &date, const Transaction &other) {
        return date < other.date;
      });
  position = transactions_.insert(position, std::move(transaction));
  for (const Listener &listener : listeners_)
    listener(*position);
}

void Journal::post_monthly(Transaction transaction, int months) {
  const Date first = transaction.date;
  for (int i = 0; i < months; ++i) {
    transaction.date = first.plus_months(i);
    post(transaction);
  }
}

void Journal::import(const std::string &text) {
  std::vector<Transaction> parsed;
  std::istringstream input(text);
  for (std::string line; std::getline(input, line);) {
    std::istringstream fields(line);
    std::string first;
    if (!(fields >> first))
      continue;
    if (line.front() != ' ') {
      parsed.push_back({parse_or_throw<Date>(first, "date"), "", {}});
      std::getline(fields >> std::ws, parsed.back().payee);
    } else if (parsed.empty()) {
      throw JournalError(first, "posting outside a transaction");
    } else {
      read_posting(fields, std::move(first), parsed.back());
    }
  }
  for (Transaction &transaction : parsed)
    post(std::move(transaction));
}
