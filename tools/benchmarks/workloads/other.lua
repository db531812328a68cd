local Queue = {}
Queue.__index = Queue
function Queue:push(value) self[#self + 1] = value end
local primes, seen = setmetatable({}, Queue), {}
for n = 2, 60000 do
  if not seen[n] then
    primes:push(n)
    for m = n * n, 60000, n do seen[m] = true end
  end
end
local digits = {}
for _, prime in ipairs(primes) do
  for digit in tostring(prime):gmatch('.') do digits[digit] = (digits[digit] or 0) + 1 end
end
local function counter(step)
  local total = 0
  return function() total = (total + step) & 0xffff return total end
end
local sum, next_total = 0, counter(77)
for i = 1, 30000 do sum = sum ~ next_total() end
print(#primes, digits['7'], sum)
