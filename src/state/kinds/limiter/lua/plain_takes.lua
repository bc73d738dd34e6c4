-- Decides a batch of plain takes for a limiter with one rate, and returns. Redis defines a script's functions and
-- tables anew on every run, which takes longer than the decision, so this file has none and comes first.
--
-- It gives the answers and stores the bytes that `limiter.lua` would, and that file describes them. Anything unusual,
-- such as a pause, a waiter or an override, leaves the whole batch to it. So nothing is written until every call has
-- been decided. ALGORITHM, SEGMENTS and RECORD_BYTES are declared above.
repeat
  if not stored[1] or #stored[1] ~= #kind_prefix + 104 then break end
  local generation, expires_at, control = unpack_from('<ddc88', stored[1], #kind_prefix + 1)
  local paused_until, tag, changed_at, configured, _, _, longest_window_ms = unpack_from('<dc8dc32ddd', control)
  local own_tag, limit, period_ms, burst, initial, reserved_share = unpack_from('<c8ddddd', ARGV[3])
  if expires_at % NO_OVERRIDES_STEP ~= 0 or expires_at < server_now + DAY_MS or reserved_share ~= 0 then break end
  if (ALGORITHM == 'fixedWindow' or ALGORITHM == 'slidingWindow') and longest_window_ms ~= period_ms then break end
  if tag == own_tag then
    limit, period_ms, burst, initial = unpack_from('<dddd', configured)
  else
    changed_at = -INFINITY
  end
  if limit == 0 or limit == INFINITY or period_ms == 0 then break end
  local linger_ms = ALGORITHM == 'tokenBucket' and initial ~= burst and HOUR_MS or 2 * RENEW_MS

  -- By index in KEYS. Made with room for one record, since growing a table is slow.
  local changed, keep_ms, decided = { nil, nil }, { nil, nil }, 0
  for index = FIRST_CALL, #ARGV do
    local key_index, now, operation, priority, cost = unpack_from('<ddddd', ARGV[index])
    if now ~= now then now = server_now end
    if operation ~= TAKE or priority == -INFINITY or cost <= 0 or paused_until > now then break end

    -- `amount` is the permits used or left. A sliding window has its time there, and its counts follow.
    local found = changed[key_index] or stored[key_index]
    local found_generation, key_paused_until, turn_since, turn_due, amount, as_of
    if found and #found == RECORD_BYTES then
      found_generation, key_paused_until, turn_since, turn_due, amount, as_of = unpack_from('<dddddd', found)
      if ALGORITHM == 'slidingWindow' then as_of = amount end
    end
    local fresh = found_generation ~= generation
    if fresh then
      found, key_paused_until, turn_since, turn_due, as_of = '', 0, 0, 0, now
    elseif key_paused_until > now or turn_due > 0 and now < turn_due + GRACE_MS or as_of > now or as_of < changed_at then
      break
    end

    -- Each branch works out the record as a grant leaves it, and for how long the record then owes something.
    local elapsed_ms, granted, owed_ms, record = now - as_of, nil, nil, nil
    if ALGORITHM == 'fixedWindow' then
      if fresh or elapsed_ms >= period_ms or amount == 0 then amount, as_of = 0, now end
      amount = amount + cost
      granted, owed_ms = amount <= limit + TOLERANCE, period_ms - (now - as_of)
    elseif ALGORITHM == 'gcra' then
      amount, as_of = fresh and burst or min(burst, amount + elapsed_ms * limit / period_ms), now
      granted, amount = amount + TOLERANCE >= cost, amount - cost
      owed_ms = amount + TOLERANCE >= burst and 0 or (burst - amount - TOLERANCE / 2) * period_ms / limit
    elseif ALGORITHM == 'tokenBucket' then
      if fresh then
        amount = initial
      elseif elapsed_ms >= period_ms then
        amount, as_of = min(burst, amount + floor(elapsed_ms / period_ms) * limit), now
      elseif amount > burst and amount > initial then
        amount = burst
      end
      granted, amount = amount >= cost, amount - cost
      -- A start or a refill is stored even if the call is refused.
      if not granted and as_of == now then break end
      owed_ms = amount >= burst and 0 or ceil((burst - amount) / limit) * period_ms - (now - as_of)
    else
      local words, segment_ms, used = RECORD_BYTES / 8, period_ms / SEGMENTS, 0
      local format = '<' .. ('d'):rep(words)
      local r = { unpack_from(format, fresh and ('\0'):rep(RECORD_BYTES) or found) }
      r[1], r[5] = generation, as_of
      roll(r, 5, SEGMENTS + 1, 1, segment_ms, now)
      for word = 6, words do used = used + r[word] end
      granted, r[words] = limit - used + TOLERANCE >= cost, r[words] + cost
      owed_ms = (SEGMENTS + 1) * segment_ms - (now - r[5]) - SLACK_MS / 2
      record = pack(format, unpack(r, 1, words))
    end

    if granted then
      -- A test's clock may stand still.
      local ms = owed_ms + (now == server_now and linger_ms or DAY_MS)
      if expires_at < server_now + ms then break end
      changed[key_index] = record or pack('<dddddd', generation, key_paused_until, turn_since, turn_due, amount, as_of)
      keep_ms[key_index] = ms
    end
    decided = decided + 1
    reply[1 + decided] = (granted and '1' or '0') .. control .. found
  end

  if FIRST_CALL + decided <= #ARGV then break end
  for key_index = 2, #KEYS do
    if changed[key_index] then store(key_index, changed[key_index], keep_ms[key_index]) end
  end
  return reply
until true
