-- For wrk. Its argument is a file with a user on each line.
local users, headers = {}, {["Content-Type"] = "application/json"}

function init(args)
  for line in io.lines(args[1]) do
    users[#users + 1] = line
  end
end

function request()
  return wrk.format("POST", "/recommend", headers, string.format('{"user_id": "%s"}', users[math.random(#users)]))
end
