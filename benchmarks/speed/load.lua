-- For wrk. Its argument is a file with a user on each line, who ask in turn.
local turn, users, headers = 0, {}, {["Content-Type"] = "application/json"}

function init(args)
  for line in io.lines(args[1]) do
    users[#users + 1] = line
  end
end

function request()
  turn = turn % #users + 1
  return wrk.format("POST", "/recommend", headers, string.format('{"user_id": "%s"}', users[turn]))
end
