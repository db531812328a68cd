// Keeps two months of household accounts and reports on them.
#include "journal.h"

#include <iostream>
#include <set>

static const char statement[] = R"(
2024-01-02 Salary
  assets:bank 3200.00
  income:salary
2024-02-10 Market
  expenses:food 212.45
  assets:bank
2024-01-12 Grocer
  expenses:food 84.10
  expenses:home:repairs 19.99
  assets:bank -104.09
)";

static Transaction shared_bill(Date date, std::string payee, Money total,
                               const std::map<std::string, int> &shares) {
  std::vector<int> weights;
  for (const auto &share : shares)
    weights.push_back(share.second);
  const std::vector<Money> amounts = total.allocate(weights);

  Transaction bill{date, std::move(payee), {{"assets:bank", -total}}};
  auto amount = amounts.begin();
  for (const auto &share : shares)
    bill.postings.push_back({share.first, *amount++});
  return bill;
}

int main() {
  Journal journal;
  std::set<std::string> payees;
  journal.subscribe(
      [&payees](const Transaction &entry) { payees.insert(entry.payee); });

  journal.import(statement);
  const Money rent(95000);
  journal.post_monthly({{2024, 1, 31},
                        "Landlord",
                        {{"expenses:home:rent", rent}, {"assets:bank", -rent}}},
                       2);
  journal.post(shared_bill({2024, 2, 14}, "Dinner", Money(10001),
                           {{"expenses:food", 1}, {"assets:loans", 2}}));

  for (const char *text : {"2023-02-29 Leap", "2024-03-01 Typo\n a 1.5",
                           "2024-03-01 Uneven\n a 5.00\n b -4.25",
                           "2024-03-01 Lonely\n a 0.00", " a 1.00"}) {
    try {
      journal.import(text);
    } catch (const JournalError &error) {
      std::cout << "skipped " << error.what() << '\n';
    }
  }

  std::cout << payees.size() << " payees\n";
  print_balances(std::cout, journal);
  print_register(std::cout, journal, "assets:bank");
  print_overspending(
      std::cout, journal,
      {{"expenses:food", Money(20000)}, {"expenses:home", Money(96000)}});
}
