// Reads a number, and prints it in several ways.
#include "double-conversion/double-conversion.h"
#include <stdio.h>
#include <string.h>

int main(int count, char **words) {
  using namespace double_conversion;
  int used;
  StringToDoubleConverter reader(count, 0, 0, "inf", "nan");
  double number = reader.StringToDouble(words[1], strlen(words[1]), &used) +
                  reader.StringToFloat(words[2], strlen(words[2]), &used);
  char text[400];
  StringBuilder out(text, sizeof text);
  const auto &writer = DoubleToStringConverter::EcmaScriptConverter();
  writer.ToShortest(number, &out);
  writer.ToFixed(number, count, &out);
  writer.ToExponential(number, count, &out);
  writer.ToPrecision(number, count, &out);
  puts(out.Finalize());
}
