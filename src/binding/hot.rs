//! The frequent calls: raw N-API functions whose numbers travel in one `Float64Array`, at a fraction of
//! a method's cost. The only argument is an optional key. `js/native/hot.ts` is the other side.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use napi::bindgen_prelude::{
    Float64ArraySlice, FromNapiValue, JsError, JsObjectValue, Object, Utf16String, panic_to_error,
};
use napi::{Env, Error, JsValue, Result, check_status, sys};
use napi_derive::napi;

use super::{breaker, bulkhead, cache, limiter, redis};
use crate::scope::table::Key;

/// The handle, the time, and then the call's own numbers, which its answer replaces.
const OPERANDS: usize = 2 + NUMBERS;
const NUMBERS: usize = 62;

/// Longer keys are copied to the heap.
const STACK_KEY_UNITS: usize = 256;

pub struct Call<'a> {
    pub env: Env,
    pub handle: u32,
    /// `NaN` stands for the host's clock.
    pub now: f64,
    pub key: Key<'a>,
    pub numbers: &'a mut [f64; NUMBERS],
}

/// # Safety
/// `env` and `info` are those of a call to a function that `bind` made.
#[inline(always)]
unsafe fn dispatch(
    env: sys::napi_env,
    info: sys::napi_callback_info,
    work: impl FnOnce(Call) -> Result<()>,
) -> Result<()> {
    let (mut count, mut argument, mut operands) = (1, null_mut(), null_mut());
    // SAFETY: there is room for `count` arguments.
    check_status!(unsafe {
        sys::napi_get_cb_info(env, info, &mut count, &mut argument, null_mut(), &mut operands)
    })?;

    let mut short_key = MaybeUninit::<[u16; STACK_KEY_UNITS]>::uninit();
    let long_key;
    let mut key = None;
    if count > 0 {
        let (start, mut units) = (short_key.as_mut_ptr().cast(), 0);
        // SAFETY: Node writes `units` of the buffer and a terminator, and fails on anything but a string.
        key = Some(unsafe {
            check_status!(sys::napi_get_value_string_utf16(
                env,
                argument,
                start,
                STACK_KEY_UNITS,
                &mut units
            ))?;
            if units + 1 < STACK_KEY_UNITS {
                std::slice::from_raw_parts(start, units)
            } else {
                long_key = Utf16String::from_napi_value(env, argument)?;
                &*long_key
            }
        });
    }
    // SAFETY: the running function keeps its array alive, which is this long, private to this
    // thread, and never detached. No JS runs while the reference lives.
    let [handle, now, numbers @ ..] = unsafe { &mut *operands.cast::<[f64; OPERANDS]>() };
    work(Call { env: Env::from_raw(env), handle: *handle as u32, now: *now, key, numbers })
}

/// A new array for the hot calls, which are bound to it.
#[napi(
    ts_return_type = "Record<'take' | 'acquire' | 'lease' | 'askCircuit' | 'isCurrent' | 'enter' | 'release' | 'cancel' | 'get' | 'set' | 'delete' | 'takeDropped' | 'askRedisLimiter' | 'askRedisCircuit' | 'nextFromRedis', (key?: string) => void>"
)]
pub fn create_hot_calls<'env>(env: &'env Env, operands: Float64ArraySlice) -> Result<Object<'env>> {
    if operands.len() != OPERANDS {
        return Err(Error::from_reason(format!("Hot calls take {OPERANDS} operands")));
    }
    let mut calls = Object::new(env)?;
    let mut bind = |name: &CStr, callback| {
        let (data, mut function) = (operands.as_ptr().cast_mut().cast(), null_mut());
        // SAFETY: the name ends in a 0, and a function is an object.
        let mut function = unsafe {
            check_status!(sys::napi_create_function(
                env.raw(),
                name.as_ptr(),
                -1,
                Some(callback),
                data,
                &mut function
            ))?;
            Object::from_napi_value(env.raw(), function)?
        };
        function.set_named_property("operands", operands.to_unknown())?;
        calls.set_c_named_property(name, function)
    };
    macro_rules! bind {
        ($($name:literal => $work:path,)*) => {$({
            unsafe extern "C" fn callback(env: sys::napi_env, info: sys::napi_callback_info) -> sys::napi_value {
                // SAFETY: only Node calls this, as the function that `bind` makes of it.
                unsafe {
                    let done = catch_unwind(AssertUnwindSafe(|| dispatch(env, info, $work)));
                    if let Err(error) = done.unwrap_or_else(|panic| Err(panic_to_error(panic))) {
                        JsError::from(error).throw_into(env);
                    }
                }
                null_mut()
            }
            bind($name, callback as unsafe extern "C" fn(_, _) -> _)?;
        })*};
    }
    bind! {
        c"take" => limiter::take,
        c"acquire" => limiter::acquire,
        c"lease" => limiter::lease,
        c"askCircuit" => breaker::ask,
        c"isCurrent" => breaker::is_current,
        c"enter" => bulkhead::enter,
        c"release" => bulkhead::release,
        c"cancel" => bulkhead::cancel,
        c"get" => cache::get,
        c"set" => cache::set,
        c"delete" => cache::delete,
        c"takeDropped" => cache::take_dropped,
        c"askRedisLimiter" => redis::members::ask_limiter,
        c"askRedisCircuit" => redis::members::ask_circuit,
        c"nextFromRedis" => redis::next,
    }
    Ok(calls)
}
