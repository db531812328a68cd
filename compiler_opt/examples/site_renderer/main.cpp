// Renders two articles and an index page that lists them.
#include "site.h"

#include <algorithm>
#include <iostream>
#include <stdexcept>

static const std::string_view articles[] = {R"(---
title: Bread & butter
date: 2021-03-14
author: Mira
---
# Method
Mix **flour and _cold_ water**, then
rest the dough. See [the `ratios` page](ratios.html?a=1&b=2).

- 500 g flour
- 350 g water, \_not\_ warm

## Method
> Patience is an ingredient.
)",
                                            R"(---
title: Oven timers
date: 2022-11-02
---
# Counting down
```C
while (left > 0 && !open)
  tick();
```
An unmatched ` stays as it is.
)"};

static const char articleLayout[] = R"(<title>{{ title | escape }}</title>
<address>{{ author | or staff | upper }}</address>
{{ each headings }}<a href="#{{ anchor }}">{{ heading | escape }}</a>
{{ end }}{{ body }})";

static const char indexLayout[] = R"(<h1>{{ site }}</h1>
{{ each pages }}<a href="{{ site | slug }}/{{ title | slug }}">{{ date }}</a>
{{ end }})";

int main() {
  const site::Template layout(articleLayout);
  std::vector<site::Fields> pages;
  for (std::string_view source : articles) {
    site::Page page = site::renderMarkdown(source);
    std::cout << layout.render({page.fields, {{"headings", page.headings}}});
    pages.push_back(std::move(page.fields));
  }

  std::sort(pages.begin(), pages.end(), [](const auto &a, const auto &b) {
    return a.at("date") > b.at("date");
  });
  const site::Context index{{{"site", "Kitchen Notes"}}, {{"pages", pages}}};
  for (const char *source : {indexLayout, "{{ site | reverse }}",
                             "{{ each pages }}", "{{ each tags }}{{ end }}"}) {
    try {
      std::cout << site::Template(source).render(index);
    } catch (const std::invalid_argument &error) {
      std::cout << "template error: " << error.what() << '\n';
    }
  }
}
