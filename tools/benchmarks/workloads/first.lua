local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
local words, tally = {}, {}
for i = 1, 4000 do words[i] = ('w%04d'):format(i * 7919 % 3001) end
table.sort(words)
for _, word in ipairs(words) do tally[word] = (tally[word] or 0) + 1 end
local text, count = table.concat(words, ' '):gsub('w0(%d)', '%1')
local function tree(depth)
  return depth == 0 and {} or {left = tree(depth - 1), right = tree(depth - 1)}
end
local function leaves(node) return node.left and leaves(node.left) + leaves(node.right) or 1 end
local area = 0
for i = 1, 20000 do area = area + math.sqrt(1 - (i / 20000) * (i / 20000)) end
print(fib(22), #text, count, leaves(tree(12)), area, pcall(error, 'caught'))
