-- The twin of core/limiter/schedule.rs and timeline.rs. Only a name that may have overrides runs this function.
--
-- The name's overrides are under its control key and ':overrides': the kind, how many keys have an override with no
-- expiry, until when any other key's schedule is kept, and the schedule of all keys, if there is one.
-- A key's schedule is under its record's key and '%override', after the kind.
-- Neither is in KEYS, so that a name with no overrides reads no more than it must. `suffix` ends each record's key.
-- Returns nil if the keys cannot be read here, which happens only while their slot moves to another node.
local function open_overrides(last_record, suffix)
  local limits, overrides = #algorithms, {}
  -- A change that leaves a number as it is has a NaN there.
  local HEAD_BYTES, STEP_BYTES, NO_CHANGES = 16, 8 + 32 * limits, ('\0\0\0\0\0\0\248\127'):rep(4 * limits)
  local ALL = 1

  local function without_kind(bytes)
    return bytes and bytes:sub(1, #kind_prefix) == kind_prefix and bytes:sub(#kind_prefix + 1) or ''
  end

  local function checked(schedule)
    return #schedule > HEAD_BYTES and (#schedule - HEAD_BYTES) % STEP_BYTES == 0 and schedule or ''
  end

  local function kept_until(schedule)
    return schedule == '' and -INFINITY or unpack_from('<d', schedule, 9)
  end

  local function key_of(key_index)
    return key_index == ALL and KEYS[1] .. ':overrides' or KEYS[key_index]:sub(1, -1 - #suffix) .. '%override'
  end

  -- The values of `keys`, or nil if their slot is moving.
  local function read(keys)
    local values = #keys > 0 and redis.pcall('MGET', unpack(keys)) or {}
    return not values.err and values or nil
  end

  local found = read({ key_of(ALL) })
  if not found then return nil end
  found = without_kind(found[1])
  local lasting_keys, keys_until = 0, -INFINITY
  if #found >= 16 then lasting_keys, keys_until = unpack_from('<dd', found) end
  -- By the index of the record in KEYS. `changed` has the time of each change.
  local schedules, changed = { checked(found:sub(17)) }, {}

  local function read_schedules(first, last)
    local keys = {}
    for key_index = first, last do keys[#keys + 1] = key_of(key_index) end
    local values = read(lasting_keys + max(0, keys_until) > 0 and keys or {})
    for key_index = first, last do schedules[key_index] = checked(without_kind(values and values[key_index - first + 1])) end
    return values
  end
  if not read_schedules(2, last_record) then return nil end

  -- The times and the changes of the steps that count, and when the last one ends.
  local function parse(schedule, now)
    local latest = #schedule - STEP_BYTES + 1
    local steps = { ends_at = unpack_from('<d', schedule) }
    for offset = unpack_from('<d', schedule, latest) > now and latest or HEAD_BYTES + 1, latest, STEP_BYTES do
      steps[#steps + 1] = { from = unpack_from('<d', schedule, offset), changes = read_settings(schedule, offset + 8) }
    end
    return steps
  end

  -- Each phase is the settings of each limit, and has its beginning as `from`. Nil if no override matters any more.
  function overrides.timeline(key_index, configured, previous, changed_at, now)
    if kept_until(schedules[ALL]) <= now and kept_until(schedules[key_index]) <= now then return nil end
    local layers, times = {}, { -INFINITY }
    if previous and changed_at <= now then times[2] = changed_at else previous = nil end
    for _, schedule in ipairs({ schedules[ALL], schedules[key_index] }) do
      if kept_until(schedule) > now then
        local steps = parse(schedule, now)
        layers[#layers + 1] = steps
        for step = 2, #steps do times[#times + 1] = steps[step].from end
        if steps.ends_at < INFINITY then times[#times + 1] = steps.ends_at end
      end
    end
    table.sort(times)
    local timeline = {}
    for place, from in ipairs(times) do
      local phase = { from = from, unpack(previous and from < changed_at and previous or configured) }
      for _, steps in ipairs(layers) do
        local step = #steps
        while step > 1 and steps[step].from > from do step = step - 1 end
        for limit = 1, from < steps.ends_at and limits or 0 do
          phase[limit] = changed_settings(phase[limit], steps[step].changes[limit])
        end
      end
      timeline[place] = phase
      if from <= now then timeline.present = place end
    end
    timeline.next_change = times[timeline.present + 1] or INFINITY
    return timeline
  end

  -- How long until a limit has its full quota again, through the expiries on the way.
  function overrides.reset_ms(timeline, limit, r, at, now)
    local algorithm, s, time = algorithms[limit], timeline[timeline.present][limit], now
    r = { unpack(r) }
    for place = timeline.present + 1, #timeline do
      local phase = timeline[place]
      if time + algorithm.reset_ms(s, r, at, time) <= phase.from then break end
      carry_over(algorithm, s, phase[limit], r, at, phase.from)
      s, time = phase[limit], phase.from
      algorithm.advance(s, r, at, time)
    end
    return time - now + algorithm.reset_ms(s, r, at, time)
  end

  -- The lengths of the schedule of all keys and of the key's own, and then the two.
  function overrides.describe(key_index)
    return pack('<dd', #schedules[ALL], #schedules[key_index]) .. schedules[ALL] .. schedules[key_index]
  end

  -- From `offset`, `bytes` has the time to live, how long the schedule is kept after that, and each limit's change.
  -- Returns false if there was no override to clear.
  function overrides.set(key_index, bytes, offset, now)
    local ttl_ms, history_ms = unpack_from('<dd', bytes, offset)
    local schedule, steps, is_in_force = schedules[key_index], pack('<d', -INFINITY) .. NO_CHANGES, false
    if kept_until(schedule) > now then
      local ends_at = unpack_from('<d', schedule)
      steps, is_in_force = schedule:sub(HEAD_BYTES + 1), ends_at > now and schedule:sub(-#NO_CHANGES) ~= NO_CHANGES
      if ends_at <= now then steps = steps .. pack('<d', ends_at) .. NO_CHANGES end
    end
    if ttl_ms == 0 and not is_in_force then return false end
    steps = steps .. pack('<d', now) .. bytes:sub(offset + 16)
    local keeps_until = now + ttl_ms + history_ms
    schedules[key_index] = pack('<dd', now + ttl_ms, keeps_until) .. steps:sub(-MAX_STEPS * STEP_BYTES)
    changed[key_index], changed[ALL] = now, now
    if key_index == ALL then return true end
    if kept_until(schedule) == INFINITY then lasting_keys = max(0, lasting_keys - 1) end
    if keeps_until == INFINITY then lasting_keys = lasting_keys + 1 else keys_until = max(keys_until, keeps_until) end
    return true
  end

  -- One page of the name's keys that end as `ending` says, and the next cursor. Otherwise nil, and the server's reason.
  local function scan(cursor, ending)
    local page = redis.pcall('SCAN', cursor, 'MATCH', KEYS[1]:gsub('[%*%?%[%]\\]', '\\%0') .. ending, 'COUNT', 500)
    if page.err then return nil, page.err end
    return page[2], page[1]
  end

  -- A page is '1', the next cursor and a NUL, and then its entries. A page that the server refused is '0' and the reason.
  -- Here an entry is the lengths of a key, as its record has it, and of its schedule, and then the two.
  function overrides.list(cursor)
    local function entry(key, schedule) return pack('<dd', #key, #schedule) .. key .. schedule end
    local entries, keys, next_cursor = { cursor == '0' and entry('', schedules[ALL]) or '' }, {}, '0'
    if lasting_keys + max(0, keys_until) > 0 then keys, next_cursor = scan(cursor, ':key:*%override') end
    local values = keys and read(keys)
    if not values then return '0' .. (keys and 'its slot is moving' or next_cursor) end
    for place, key in ipairs(keys) do
      entries[place + 1] = entry(key:sub(#KEYS[1] + 1, -1 - #'%override'), without_kind(values[place]))
    end
    return '1' .. next_cursor .. '\0' .. table.concat(entries)
  end

  -- Adds a page of the name's records to KEYS and `stored`. Returns the page, with no entries, and their indexes.
  function overrides.find_records(cursor)
    local keys, next_cursor = scan(cursor, ':*')
    if not keys then return '0' .. next_cursor, {} end
    local index_of, indexes, first, added = {}, {}, #KEYS + 1, {}
    for key_index, key in ipairs(KEYS) do index_of[key] = key_index end
    for _, key in ipairs(keys) do
      local rest = key:sub(#KEYS[1] + 1, -1 - #suffix)
      local is_record = (rest:find('^:key') or rest:find('^:sha256:')) and not rest:find('%%[low]')
      if is_record and KEYS[1] .. rest .. suffix == key then
        if not index_of[key] then
          added[#added + 1] = key
          KEYS[#KEYS + 1], index_of[key] = key, #KEYS + 1
        end
        indexes[#indexes + 1] = index_of[key]
      end
    end
    local values = read(added)
    if not values or not read_schedules(first, #KEYS) then return '0its slot is moving', {} end
    for place = 1, #added do stored[first + place - 1] = values[place] end
    return '1' .. next_cursor .. '\0', indexes
  end

  -- Stores what has changed. Returns how long the name has overrides to keep, or nil if it has none.
  function overrides.store(now)
    local name_until = lasting_keys > 0 and INFINITY or max(keys_until, kept_until(schedules[ALL]))
    -- A test's clock may stand still.
    local margin_ms = now == server_now and RENEW_MS or DAY_MS
    for key_index, at in pairs(changed) do
      local value, ends_at = schedules[key_index], kept_until(schedules[key_index])
      if key_index == ALL then value, ends_at = pack('<dd', lasting_keys, keys_until) .. value, name_until end
      -- `store` finds its key in KEYS.
      KEYS[0] = key_of(key_index)
      store(0, kind_prefix .. value, max(0, ends_at - at) + margin_ms)
    end
    return (found ~= '' or changed[ALL]) and max(0, name_until - now) or nil
  end

  return overrides
end

