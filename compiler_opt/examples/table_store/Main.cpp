// Loads customers and orders and prints sales reports.
#include "Query.h"

#include <iostream>

using namespace std::string_literals;

static const char kCustomers[] = R"(id:int,name,region
1,"Alder, Birch and Co",north
2,"The ""Blue"" Kettle",south
3,Corner Cycles,north
4,Dune Books,south
)";

static const char kOrders[] = R"(order:int,customer:int,item,total:int
100,1,desk,420
101,2,lamp,35
102,1,chair,180
103,3,lamp,70
104,4,shelf,
105,2,desk,390
106,3,chair,95
107,9,stool,25
)";

static void Show(const db::Query &query) {
  std::cout << db::FormatGrid(query.Result());
}

static void Attempt(const std::function<void()> &action) {
  try {
    action();
  } catch (const std::logic_error &error) {
    std::cout << "refused: " << error.what() << '\n';
  }
}

int main() {
  const db::Table customers = db::ReadCsv(kCustomers);
  db::Table orders = db::ReadCsv(kOrders);
  orders.Insert({108L, 4L, "lamp"s, 140L});
  if (auto cancelled = orders.Remove(102L))
    std::cout << "cancelled one " << db::ToString(cancelled->at(2)) << '\n';

  db::Query sales(orders);
  sales.Join("customer", customers);
  Show(db::Query(sales).Where("total", db::AtLeast(90)).Top(3, "total"));
  Show(db::Query(sales).GroupBy("region", "distinct", "item"));
  for (const char *function : {"sum", "median", "min", "max"})
    Show(db::Query(sales).GroupBy("region", function, "total"));
  Show(db::Query(orders).Where("total", db::IsNull));

  Attempt([&] { orders.Insert({100L, 1L, "desk"s, 1L}); });
  Attempt([&] { orders.Insert({109L, "one"s, "desk"s, 1L}); });
  Attempt([&] { db::Query(orders).Top(1, "price"); });
  Attempt([&] { db::Query(orders).GroupBy("item", "mode", "total"); });
  Attempt([] { db::ReadCsv("name\n\"open"); });
}
