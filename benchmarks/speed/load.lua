-- For wrk. Its arguments are a file with a user and an item on each line, and the share of requests that send an event.
local users, items, writes, sent = {}, {}, 0, 0
local headers = {["Content-Type"] = "application/json"}

function init(args)
  for line in io.lines(args[1]) do
    users[#users + 1], items[#items + 1] = line:match("(.*)\t(.*)")
  end
  writes = tonumber(args[2])
end

function request()
  local user = users[math.random(#users)]
  if math.random() >= writes then
    return wrk.format("POST", "/recommend", headers, string.format('{"user_id": "%s"}', user))
  end
  sent = sent + 1
  local event = string.format('{"id": "%d", "user_id": "%s", "item_id": "%s"}', sent, user, items[math.random(#items)])
  return wrk.format("POST", "/events", headers, '{"events": [' .. event .. "]}")
end
