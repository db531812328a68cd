// Checks a JSON document against a schema, and prints a part of it.
#include <rapidjson/prettywriter.h>
#include <rapidjson/schema.h>
#include <stdio.h>

int main(int, char **words) {
  using namespace rapidjson;
  Document rules, document;
  rules.Parse(words[1]);
  document.ParseInsitu<kParseFullPrecisionFlag>(words[2]);
  SchemaDocument schema(rules);
  SchemaValidator validator(schema);
  document.Accept(validator);
  StringBuffer text;
  PrettyWriter<StringBuffer> writer(text);
  validator.GetError().Accept(writer);
  Pointer(words[3]).Create(document).Accept(writer);
  puts(text.GetString());
}
