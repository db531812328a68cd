// Lua with the libraries that need no operating system.
#include "lauxlib.h"
#include "lualib.h"
#include <string.h>

static const char first[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
    "local words = {}\n"
    "for i = 1, 120 do words[i] = ('w%03d'):format(i * 37 % 101) end\n"
    "table.sort(words)\n"
    "local text, count = table.concat(words, ' '):gsub('w0(%d)', '%1')\n"
    "local next_square = coroutine.wrap(function()\n"
    "  for i = 1, 50 do coroutine.yield(i * i) end end)\n"
    "local sum = 0 for i = 1, 50 do sum = sum + next_square() end\n"
    "print(fib(15), #text, count, sum, 7 / 2, pcall(error, 'caught'))\n";
static const char other[] =
    "local Queue = {} Queue.__index = Queue\n"
    "function Queue:push(v) self[#self + 1] = v end\n"
    "local primes, seen = setmetatable({}, Queue), {}\n"
    "for n = 2, 900 do if not seen[n] then primes:push(n)\n"
    "  for m = n * n, 900, n do seen[m] = true end end end\n"
    "local digits = {}\n"
    "for _, p in ipairs(primes) do for d in tostring(p):gmatch('.') do\n"
    "  digits[d] = (digits[d] or 0) + 1 end end\n"
    "print(#primes, digits['7'], ('ab'):rep(9):upper(), string.pack('<i2', 12593))\n";

int main(int argc, char **argv) {
  static const luaL_Reg libraries[] = {
      {"_G", luaopen_base},       {"coroutine", luaopen_coroutine}, {"table", luaopen_table},
      {"string", luaopen_string}, {"utf8", luaopen_utf8},           {"debug", luaopen_debug}};
  lua_State *lua = luaL_newstate();
  for (unsigned i = 0; i < sizeof libraries / sizeof *libraries; i++)
    luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
  int error = luaL_dostring(lua, strcmp(argv[argc - 1], "other") ? first : other);
  puts(error ? lua_tostring(lua, -1) : "done");
  lua_close(lua);
  return error;
}
