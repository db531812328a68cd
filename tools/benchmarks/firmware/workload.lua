local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
local words = {}
for i = 1, 120 do words[i] = ('w%03d'):format(i * 37 % 101) end
table.sort(words)
local text, count = table.concat(words, ' '):gsub('w0(%d)', '%1')
print(fib(15), #text, count, math.sqrt(2), pcall(error, 'caught'))
print('done')
