//! Info objects.

use super::prelude::*;

pub fn info_create(info: Out<Handle<Info>>) -> Result {
    info.set(Handle::insert(Info::default())?)
}

pub fn info_dup(info: &Info, newinfo: Out<Handle<Info>>) -> Result {
    newinfo.set(Handle::insert(Info::new(info.pairs().clone()))?)
}

pub fn info_free(info: InOut<Handle<Info>>) -> Result {
    info.free().map(drop)
}

fn checked(caller: Caller, key: Text) -> Result<&'static [u8]> {
    let (len, most) = (key.count_bytes(), MAX_INFO_KEY.of(caller) as usize);
    if !(1..=most).contains(&len) {
        return fail!(ERR_INFO_KEY, "key has {len} characters, but must have 1 to {most}");
    }
    Ok(key.to_bytes())
}

pub fn info_set(caller: Caller, info: &Info, key: Text, value: Text) -> Result {
    let (key, value, most) = (checked(caller, key)?, value.to_bytes(), MAX_INFO_VAL.of(caller) as usize);
    if value.len() > most {
        return fail!(ERR_INFO_VALUE, "value has {} characters, but may have {most}", value.len());
    }
    let mut pairs = info.pairs();
    match pairs.iter_mut().find(|pair| pair.0 == key) {
        Some(pair) => pair.1 = value.into(),
        None => pairs.push((key.into(), value.into())),
    }
    Ok(())
}

pub fn info_delete(caller: Caller, info: &Info, key: Text) -> Result {
    let bytes = checked(caller, key)?;
    match info.pairs().extract_if(.., |pair| pair.0 == bytes).next() {
        Some(_) => Ok(()),
        None => fail!(ERR_INFO_NOKEY, "info has no key {key:?}"),
    }
}

/// Sets `flag`, and calls `found` if there is a value.
fn look_up(
    caller: Caller,
    info: &Info,
    key: Text,
    flag: Out<bool>,
    found: impl FnOnce(Vec<u8>) -> Result,
) -> Result {
    let value = info.get(checked(caller, key)?);
    flag.set(value.is_some())?;
    value.map_or(Ok(()), found)
}

pub fn info_get(
    caller: Caller,
    info: &Info,
    key: Text,
    valuelen: u32,
    value: TextOut,
    flag: Out<bool>,
) -> Result {
    look_up(caller, info, key, flag, |text| value.write_text(valuelen as usize + 1, &text).map(drop))
}

pub fn info_get_valuelen(
    caller: Caller,
    info: &Info,
    key: Text,
    valuelen: Out<u32>,
    flag: Out<bool>,
) -> Result {
    look_up(caller, info, key, flag, |text| valuelen.set(text.len() as u32))
}

pub fn info_get_string(
    caller: Caller,
    info: &Info,
    key: Text,
    buflen: InOut<u32>,
    value: TextOut,
    flag: Out<bool>,
) -> Result {
    look_up(caller, info, key, flag, |text| {
        value.write_text(buflen.get()? as usize, &text)?;
        buflen.set(text.len() as u32 + 1)
    })
}

pub fn info_get_nkeys(info: &Info, nkeys: Out<u32>) -> Result {
    nkeys.set(info.pairs().len() as u32)
}

pub fn info_get_nthkey(caller: Caller, info: &Info, n: u32, key: TextOut) -> Result {
    match info.pairs().get(n as usize) {
        Some(pair) => key.write_text(MAX_INFO_KEY.of(caller) as usize, &pair.0).map(drop),
        None => fail!(ERR_ARG, "n is {n}, but info has fewer keys"),
    }
}
