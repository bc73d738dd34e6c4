-- The twin of core/limiter and of ../memory.rs, for the `algorithms` listed above.
--
-- The control key is the kind, a generation, its own expiry, and the core's control record.
-- A record is its generation and the core's record. One of another generation has been reset.
-- The constants are the tag, the settings and the reserved share that the caller was constructed with.
-- An answer is '1' if a take was granted or else '0', the core's control record, and the record as the call found it.
-- For a key with overrides it begins with '3' or '2' instead, and has their schedules before the record.
-- `leases` is declared above if there is a concurrency limit, and is otherwise nil.
-- The client's core works out the figures of the decision from these, which spares the server that time.
-- `plain_takes.lua` repeats the commonest path through this file, and must change with it.

-- The codes of the operations (TAKE, ADJUST...), and the times that the core also has, are declared above, from the core's.
-- In a call: one operand, then a value for each limit.
local OPERAND = 4
local GENERATION, PAUSED_UNTIL, TURN_SINCE, TURN_DUE = 1, 2, 3, 4

-- `slots` is the first concurrency limit, if there is one.
local limits, starts, words, slots = #algorithms, {}, TURN_DUE, nil
for limit = 1, limits do
  starts[limit], words = words + 1, words + algorithms[limit].words
  slots = slots or algorithms[limit].holds_slots and limit
end
local record_format, call_format = '<' .. ('d'):rep(words), '<dddd' .. ('d'):rep(limits)

local generation, expires_at, control = server_now, 0, nil
if stored[1] then
  generation, expires_at = unpack_from('<dd', stored[1], #kind_prefix + 1)
  control = stored[1]:sub(#kind_prefix + 17)
  if #control ~= 24 + 64 * limits then error('its control key has the wrong length') end
else
  control = ('\0'):rep(24 + 64 * limits)
end

local own_tag = ARGV[3]:sub(1, 8)
local paused_until, tag, changed_at = unpack_from('<dc8d', control)
-- `configured` is beneath any override, and `settings` is in force for the present call.
local configured, previous
if tag == own_tag then
  configured, previous = read_settings(control, 25), read_settings(control, 25 + 32 * limits)
else
  configured = read_settings(ARGV[3], 9)
end
local settings, timeline = configured, nil

local reserved_share = unpack_from('<d', ARGV[3], 9 + 32 * limits)

-- The control record notes the longest window in use for each limit. A caller with a shorter one keeps records of
-- its own, in the same slot. '%w' cannot be part of a user's key, where '%' is escaped.
local window_notes, is_shorter, is_longer, NOTES = {}, false, false, 9 + 32 * limits
local function own_window_ms(limit)
  return (unpack_from('<d', ARGV[3], 32 * limit - 15))
end
for limit = 1, limits do
  if algorithms[limit].is_window then
    local own_ms, longest_ms = own_window_ms(limit), unpack_from('<d', control, NOTES + 32 * limit)
    window_notes[limit] = longest_ms
    is_shorter, is_longer = is_shorter or own_ms < longest_ms, is_longer or own_ms > longest_ms
  end
end
local own_windows, last_record = '', leases and leases.last_record or #KEYS
if is_shorter then
  own_windows = '%w'
  for limit = 1, limits do
    if window_notes[limit] then own_windows = own_windows .. own_window_ms(limit) .. ':' end
  end
  for key_index = 2, last_record do KEYS[key_index] = KEYS[key_index] .. own_windows end
  stored, is_longer = redis.call('MGET', unpack(KEYS)), false
end

local SLOT_IS_MOVING = 'TRYAGAIN the overrides cannot be read while their slot moves'
local overrides
if not stored[1] or expires_at % NO_OVERRIDES_STEP ~= 0 then
  overrides = open_overrides(last_record, own_windows)
  if not overrides then return redis.error_reply(SLOT_IS_MOVING) end
end

local function follow_overrides(key_index, now)
  timeline = overrides.timeline(key_index, configured, previous, changed_at, now)
  settings = timeline and timeline[timeline.present] or configured
end

-- With slots, the control record counts the resets of all keys, and each record catches up.
local resets = slots and unpack_from('<d', control, NOTES + 32 * slots)

-- Starts a record, or starts `r` again with its slots still held.
local function start(now, r)
  r = r or { generation }
  r[PAUSED_UNTIL], r[TURN_SINCE], r[TURN_DUE] = 0, 0, 0
  for limit = 1, limits do algorithms[limit].start(settings[limit], r, starts[limit], now) end
  if slots then r[starts[slots] + 2] = resets end
  return r
end

-- The record brought up to `now`, whether it is new, and whether it must be stored even if the call is refused.
local function open(bytes, now)
  local r = bytes and #bytes == words * 8 and { unpack_from(record_format, bytes) }
  local fresh, refilled = not r or r[GENERATION] ~= generation, false
  if fresh then r = start(now) end
  local back_ms = 0
  for limit = 1, limits do back_ms = max(back_ms, r[starts[limit] + algorithms[limit].as_of] - now) end
  if back_ms > MAX_HORIZON_MS + 1 then
    -- The server's clock was set back. The record follows it, and must be stored even on a refusal.
    for word = PAUSED_UNTIL, TURN_DUE do r[word] = max(0, r[word] - back_ms) end
    for limit = 1, limits do
      local as_of = starts[limit] + algorithms[limit].as_of
      r[as_of] = max(0, r[as_of] - back_ms)
    end
    refilled = true
  end
  for limit = 1, limits do
    local algorithm, at = algorithms[limit], starts[limit]
    if fresh then
      refilled = refilled or algorithm.remembers_refusals and algorithm.reset_ms(settings[limit], r, at, now) > 0
    else
      local as_of = at + algorithm.as_of
      if timeline then
        for phase = 2, timeline.present do
          carry_over(algorithm, timeline[phase - 1][limit], timeline[phase][limit], r, at, timeline[phase].from)
        end
      elseif previous and changed_at <= now + MAX_HORIZON_MS then
        carry_over(algorithm, previous[limit], settings[limit], r, at, changed_at)
      end
      local before = r[as_of]
      algorithm.advance(settings[limit], r, at, now)
      refilled = refilled or algorithm.remembers_refusals and r[as_of] ~= before
    end
  end
  if slots and r[starts[slots] + 2] ~= resets then start(now, r) end
  return r, fresh, refilled
end

local function spend(r, call, now)
  for limit = 1, limits do
    algorithms[limit].spend(settings[limit], r, starts[limit], call[OPERAND + limit], now)
  end
end

local function spends(call)
  for limit = 1, limits do
    if call[OPERAND + limit] > 0 then return true end
  end
  return false
end

-- What a limit must have available to grant the call's cost. The call's operand is its priority.
local function needed(limit, call)
  local cost = call[OPERAND + limit]
  if reserved_share == 0 or call[OPERAND] > 0 or cost == 0 then return cost end
  local capacity, s = algorithms[limit].capacity, settings[limit]
  capacity = capacity and capacity(s) or s[LIMIT]
  return capacity == INFINITY and cost or max(cost, min(capacity, cost + reserved_share * capacity))
end

local function head_start_ms(priority)
  return max(-MAX_PRIORITY, min(MAX_PRIORITY, priority)) * PRIORITY_STEP_MS
end

local function turn_blocks(r, since, now)
  return r[TURN_DUE] > 0 and r[TURN_SINCE] < since and now < r[TURN_DUE] + GRACE_MS
end

local function give_up_turn(r, since)
  local held = r[TURN_DUE] > 0 and r[TURN_SINCE] == since
  if held then r[TURN_SINCE], r[TURN_DUE] = 0, 0 end
  return held
end

-- Whether the record must be kept, and whether the permit is granted.
local function take(r, refilled, call, now)
  local spending = spends(call)
  local refused = paused_until > now or r[PAUSED_UNTIL] > now
    or spending and (call[OPERAND] == -INFINITY or turn_blocks(r, now + NEWCOMER_DELAY_MS - head_start_ms(call[OPERAND]), now))
  for limit = 1, limits do
    refused = refused or algorithms[limit].shortfall_ms(settings[limit], r, starts[limit], needed(limit, call), now)
  end
  if not refused then spend(r, call, now) end
  return spending and (not refused or refilled), not refused
end

-- The twin of core/limiter/serve.rs. After `since`, the call has the horizon, the time until the next ask, and the
-- waiters. Returns whether the record must be kept. The waiters' leases are numbered from `lease_id`.
local function serve(r, changed, since, bytes, now, ledger, lease_id)
  local horizon_ms, renew_ms, offset = unpack_from('<dd', bytes, OPERAND * 8 + 1)
  local first_ms = head_start_ms((unpack_from('<d', bytes, offset + 8)))
  if since ~= since then since = now - first_ms end
  local held_turn = give_up_turn(r, since)
  changed = held_turn or changed
  local is_first, cursor_ms = true, 0
  while offset <= #bytes do
    -- Read from two numbers earlier, a waiter has its priority and its costs where a call has its operand and values.
    local waiter = { unpack_from(call_format, bytes, offset - (OPERAND - 2) * 8) }
    offset = offset + (2 + limits) * 8
    local patience_ms, own_ms = waiter[OPERAND - 1], head_start_ms(waiter[OPERAND])
    local paused_ms = max(paused_until, r[PAUSED_UNTIL]) - now
    local ready_ms, recheck_ms = max(cursor_ms, paused_ms), max(0, paused_ms)
    for limit = 1, limits do
      local algorithm, s, cost = algorithms[limit], settings[limit], needed(limit, waiter)
      local ms = algorithm.shortfall_ms(s, r, starts[limit], cost, now)
      if ms then
        ready_ms = max(ready_ms, algorithm.is_smooth and ms or ms + PAST_THE_EDGE_MS)
        ms = algorithm.recheck_ms and algorithm.recheck_ms(s, r, starts[limit], cost, now) or ms
        if timeline then ms = min(ms, timeline.next_change - now) end
        recheck_ms = max(recheck_ms, ms, algorithm.holds_slots and 0 or 1)
      end
    end
    local must_wait = spends(waiter) and turn_blocks(r, since + (first_ms - own_ms), now)
    recheck_ms = ceil(must_wait and not slots and max(recheck_ms, r[TURN_DUE] - now, 1) or recheck_ms)
    if not must_wait and ready_ms <= max(0, min(horizon_ms, patience_ms)) then
      for limit = 1, limits do algorithms[limit].advance(settings[limit], r, starts[limit], now + ready_ms) end
      spend(r, waiter, now + ready_ms)
      if ledger then leases.add(ledger, lease_id, waiter, OPERAND, now) end
      if ready_ms > 0 then r[PAUSED_UNTIL] = max(r[PAUSED_UNTIL], now + ready_ms) end
      cursor_ms, changed = ready_ms, true
    elseif recheck_ms < INFINITY and recheck_ms <= patience_ms then
      if not is_first then since = now - own_ms end
      if turn_blocks(r, since, now) then return changed end
      r[TURN_SINCE], r[TURN_DUE] = since, now + (recheck_ms == 0 and renew_ms or min(recheck_ms, renew_ms))
      return true
    end
    is_first = false
    if ledger then lease_id, ledger.wakes_sharers = lease_id + 1, ledger.wakes_sharers or held_turn end
  end
  return changed
end

-- How long a record is kept from `now`: until nothing is owed, and then while a waiter may come back for its turn.
-- Slots do not count, since their ledger keeps them. An override never shortens the time, since it may be cleared.
-- A bucket that does not start full is kept longer, since forgetting it takes its tokens away.
local function keep_ms(r, now)
  local owed_ms, linger_ms = max(0, r[PAUSED_UNTIL] - now), 2 * RENEW_MS
  for limit = 1, limits do
    local algorithm, s = algorithms[limit], settings[limit]
    if not algorithm.holds_slots then
      owed_ms = max(owed_ms, algorithm.reset_ms(configured[limit], r, starts[limit], now))
      if timeline then owed_ms = max(owed_ms, overrides.reset_ms(timeline, limit, r, starts[limit], now)) end
    end
    if algorithm.remembers_refusals and s[INITIAL] ~= s[BURST] then linger_ms = HOUR_MS end
  end
  -- A test's clock may stand still.
  return owed_ms + (now == server_now and linger_ms or DAY_MS)
end

local function has_permits_in_a_window(r, now)
  for limit in pairs(window_notes) do
    if algorithms[limit].reset_ms(settings[limit], r, starts[limit], now) > 0 then return true end
  end
end

-- Rare operations are written inline, since each function costs time on every run.
local kept, kept_at, now, control_changed, only_reads = {}, {}, server_now, false, true
for index = FIRST_CALL, #ARGV do
  local call = { unpack_from(call_format, ARGV[index]) }
  local key_index, operation = call[1], call[3]
  now = call[2] == call[2] and call[2] or server_now
  local bytes, ledger, lease_id, had_turn, own_answer = ARGV[index], nil, nil, nil, nil
  local is_read = operation == READ_USE or operation == LIST_OVERRIDES
  if leases then bytes, lease_id = bytes:sub(1, -9), unpack_from('<d', bytes, #bytes - 7) end
  if operation >= OVERRIDE then
    overrides = overrides or open_overrides(last_record, own_windows)
    if not overrides then return redis.error_reply(SLOT_IS_MOVING) end
    if operation == OVERRIDE or operation == OVERRIDE_ALL then
      is_read = not overrides.set(operation == OVERRIDE and key_index or 1, bytes, (OPERAND - 1) * 8 + 1, now)
      control_changed = control_changed or not is_read
    end
  end
  only_reads = only_reads and is_read
  if overrides then follow_overrides(key_index, now) end
  local found = stored[key_index]
  local r, fresh, refilled = open(found, now)
  local changed, granted = false, false
  if fresh then found = '' end
  if leases then
    ledger, had_turn = leases.open(key_index, generation, now), r[TURN_DUE] > 0
    if leases.copy_held(ledger, r) or not fresh then
      local as_found = fresh and r or { unpack_from(record_format, found) }
      leases.copy_held(ledger, as_found)
      found = pack(record_format, unpack(as_found, 1, words))
    end
  end
  if is_longer and not is_read and operation ~= PAUSE_ALL and operation ~= RESET_ALL and has_permits_in_a_window(r, now) then
    for limit, longest_ms in pairs(window_notes) do
      local at = NOTES + 32 * limit
      window_notes[limit] = max(longest_ms, own_window_ms(limit))
      control = control:sub(1, at - 1) .. pack('<d', window_notes[limit]) .. control:sub(at + 8)
    end
    is_longer, control_changed = false, true
  end
  if operation == TAKE then
    changed, granted = take(r, refilled, call, now)
    if granted and ledger then leases.add(ledger, lease_id, call, OPERAND, now) end
  elseif operation == SERVE then
    changed = serve(r, refilled, call[OPERAND], bytes, now, ledger, lease_id)
  elseif operation == ADJUST then
    spend(r, call, now)
    changed = not fresh or spends(call)
  elseif operation == CORRECT then
    -- The call has the time of the charge, the charge of each limit, and then each one's actual cost.
    changed = not fresh
    for limit = 1, limits do
      local algorithm, s, charged = algorithms[limit], settings[limit], call[OPERAND + limit]
      local actual = unpack_from('<d', ARGV[index], (OPERAND + limits + limit - 1) * 8 + 1)
      if actual > charged then
        algorithm.spend(s, r, starts[limit], actual - charged, now)
        changed = true
      elseif actual < charged then
        algorithm.refund(s, r, starts[limit], charged - actual, charged, call[OPERAND])
      end
    end
    if ledger then leases.remove(ledger, lease_id) end
  elseif operation == RENEW then
    own_answer = leases.renew(ledger, call[OPERAND], bytes, (OPERAND + limits) * 8 + 1, now)
  elseif operation == LOWER_TO then
    for limit = 1, limits do
      local algorithm, s, at = algorithms[limit], settings[limit], starts[limit]
      local excess = (algorithm.available and algorithm.available(s, r, at) or r[at]) - call[OPERAND + limit]
      if excess > 0 and excess < INFINITY then algorithm.spend(s, r, at, excess, now) end
    end
    changed = true
  elseif operation == PAUSE then
    r[PAUSED_UNTIL], changed = max(r[PAUSED_UNTIL], now + call[OPERAND]), true
  elseif operation == PAUSE_ALL then
    paused_until, control_changed = max(paused_until, now + call[OPERAND]), true
    control = pack('<d', paused_until) .. control:sub(9)
  elseif operation == RESET then
    r, changed = start(now, r), not fresh
  elseif operation == RESET_ALL then
    paused_until, control, control_changed = 0, pack('<d', 0) .. control:sub(9), true
    if slots then
      local at = NOTES + 32 * slots
      resets = resets + 1
      control, changed = control:sub(1, at - 1) .. pack('<d', resets) .. control:sub(at + 8), fresh
      start(now, r)
    else
      generation, expires_at, kept = max(generation + 1, server_now), 0, {}
      r, changed = start(now), true
    end
  elseif operation == CONFIGURE then
    -- The call has four numbers for each limit, with NaN for those that stay.
    local wanted, differs, packed = read_settings(ARGV[index], OPERAND * 8 + 1), false, {}
    for limit = 1, limits do
      local old = configured[limit]
      local new = changed_settings(old, wanted[limit])
      wanted[limit] = new
      for field = LIMIT, INITIAL do
        differs = differs or new[field] ~= old[field]
      end
      packed[limit] = pack('<dddd', unpack(new))
      local note = window_notes[limit] or limit == slots and resets
      packed[limits + limit] = pack('<dddd', old[LIMIT], old[PERIOD], note or old[BURST], old[INITIAL])
    end
    if differs then
      configured, settings, previous, changed_at, control_changed = wanted, wanted, configured, now, true
      control = pack('<dc8d', paused_until, own_tag, now) .. table.concat(packed)
    end
    changed = true
  elseif operation == GIVE_UP_TURN then
    changed = give_up_turn(r, call[OPERAND])
  elseif operation == START then
    changed = fresh
  elseif operation == OVERRIDE or operation == OVERRIDE_ALL then
    changed = not fresh and not is_read
    if ledger and had_turn then ledger.wakes_sharers = true end
  elseif operation == LIST_OVERRIDES or operation == KEEP_RECORDS then
    -- The call has the number of the cursor's digits, and then each digit.
    local digits = call[OPERAND]
    local cursor = table.concat({ unpack_from('<' .. ('d'):rep(digits), bytes, OPERAND * 8 + 1) }, '', 1, digits)
    local indexes = {}
    if operation == LIST_OVERRIDES then own_answer = overrides.list(cursor) else own_answer, indexes = overrides.find_records(cursor) end
    for _, other_index in ipairs(indexes) do
      follow_overrides(other_index, now)
      local other, is_gone = open(stored[other_index], now)
      if not is_gone then kept[other_index], kept_at[other_index] = other, now end
    end
  elseif operation ~= PEEK and operation ~= READ_USE then
    return redis.error_reply('ERR unknown operation ' .. operation)
  end
  if ledger then
    leases.copy_held(ledger, r)
    local may_unblock = ledger.has_freed or operation == CORRECT or operation ~= SERVE and r[TURN_DUE] == 0
    ledger.wakes_sharers, ledger.has_freed = ledger.wakes_sharers or had_turn and may_unblock, false
  end
  if changed then stored[key_index], kept[key_index], kept_at[key_index] = pack(record_format, unpack(r, 1, words)), r, now end
  reply[index - FIRST_CALL + 2] = own_answer
    or timeline and (granted and '3' or '2') .. control .. overrides.describe(key_index) .. found
    or (granted and '1' or '0') .. control .. found
end

-- Watching a name must not keep it from expiring.
if only_reads then return reply end

-- The control key outlives every record, pause and override. The extra hour saves writing it each time.
local longest_ms = max(DAY_MS, paused_until - now, leases and leases.store() or 0)
for key_index, r in pairs(kept) do
  if overrides then follow_overrides(key_index, kept_at[key_index]) end
  local ms = keep_ms(r, kept_at[key_index])
  store(key_index, stored[key_index], ms)
  if ms > longest_ms then longest_ms = ms end
end
local overrides_ms = overrides and overrides.store(now)
local remainder = overrides_ms and 1 or 0
if control_changed or expires_at < server_now + longest_ms or expires_at < INFINITY and expires_at % NO_OVERRIDES_STEP ~= remainder then
  expires_at = max(expires_at, server_now + longest_ms + HOUR_MS)
  -- A larger number could not hold the remainder.
  expires_at = expires_at < 2 ^ 50 and expires_at - expires_at % NO_OVERRIDES_STEP + remainder or INFINITY
  store(1, kind_prefix .. pack('<dd', generation, expires_at) .. control, max(expires_at - server_now, overrides_ms or 0))
end
if leases then leases.wake_sharers() end
return reply
