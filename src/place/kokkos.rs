//! Predicts the device that Kokkos would choose, for the policy `kokkos`. This follows `Kokkos::Impl::get_gpu` as of
//! 5.1.
//!
//! Kokkos chooses from a list of ordinals: those in `KOKKOS_VISIBLE_DEVICES`, or else all. It takes the entry that
//! `KOKKOS_DEVICE_ID` names, or else a random entry under `KOKKOS_MAP_DEVICE_ID_BY=random`, or else the local rank
//! modulo the length of the list. Kokkos gives a rank one device, so each entry of that list is one slot. With
//! `KOKKOS_VISIBLE_DEVICES=3,1`, local rank 2 has slot 0, and so gets ordinal 3.

use super::launcher::{self, Launcher, Rank};
use crate::mask::stream_integers;
use crate::model::{Code, Env, Error, Note, Result};
use crate::text::{count_of, quoted};

pub(super) const VISIBLE: &str = "KOKKOS_VISIBLE_DEVICES";
const DEVICE_ID: &str = "KOKKOS_DEVICE_ID";
const MAP_BY: &str = "KOKKOS_MAP_DEVICE_ID_BY";
pub(super) const VARIABLES: [&str; 3] = [VISIBLE, DEVICE_ID, MAP_BY];

/// Returns the rank as Kokkos finds it, or `None` if no launcher that Kokkos knows has set its variables.
pub(super) fn detect_rank(env: &Env) -> Result<Option<Rank>> {
    // Kokkos tries these launchers in this order, and knows no others. PALS is new in 5.1.
    let known =
        [Launcher::OpenMpi, Launcher::Mvapich2, Launcher::Hydra, Launcher::Slurm, Launcher::CrayPmi, Launcher::Pals];
    for launcher in known {
        if let Some(rank) = launcher::read_rank(env, launcher)? {
            return Ok(Some(rank));
        }
    }
    Ok(None)
}

/// Returns the ordinals that Kokkos chooses among, with order and repeats kept, if the runtime shows `count` devices.
pub(super) fn visible_ordinals(env: &Env, count: usize) -> Result<Vec<usize>> {
    let Some(value) = env.get(VISIBLE) else { return Ok((0..count).collect()) };
    let to_ordinal = |number: i32| match usize::try_from(number) {
        Ok(ordinal) if ordinal < count => Ok(ordinal),
        _ => Err(Error::input(format!(
            "{VISIBLE} names device {number}, but the highest visible ordinal is {}",
            count - 1
        ))),
    };
    let ordinals = stream_integers(value).map(to_ordinal).collect::<Result<Vec<_>>>()?;
    if ordinals.is_empty() {
        return Err(Error::input(format!("{VISIBLE} is {}, which names no device", quoted(value))));
    }
    Ok(ordinals)
}

/// Warns if `KOKKOS_VISIBLE_DEVICES` is set, since Kokkos would then override a pick by any other policy.
pub(super) fn filter_warning(env: &Env) -> Option<Note> {
    let value = quoted(env.get(VISIBLE)?);
    let message = format!("{VISIBLE} is {value}, so Kokkos filters the list again; unset it, or use the kokkos policy");
    Some(Note::warning(Code::FILTERS_AGAIN, message).with_variable(VISIBLE))
}

/// Returns the slot, out of `count`, that Kokkos's variables select for the process `pid`. Returns `None` if Kokkos
/// uses the local rank.
pub(super) fn fixed_slot(env: &Env, count: usize, pid: u32) -> Result<Option<usize>> {
    let is_random = is_random(env)?;
    Ok(device_id(env, count)?.or(is_random.then(|| random_slot(pid, count))))
}

/// Like [`fixed_slot`], for ranks that are not running. A random choice is an error, since its seed is the process id.
pub(super) fn fixed_slot_in_preview(env: &Env, count: usize) -> Result<Option<usize>> {
    match device_id(env, count)? {
        None if is_random(env)? => Err(Error::argument(format!("{MAP_BY} is `random`, which a plan cannot predict"))),
        id => Ok(id),
    }
}

fn is_random(env: &Env) -> Result<bool> {
    match env.get(MAP_BY) {
        None | Some(b"mpi_rank") => Ok(false),
        Some(b"random") => Ok(true),
        Some(other) => {
            Err(Error::input(format!("{MAP_BY} is {}, but Kokkos knows only mpi_rank and random", quoted(other))))
        }
    }
}

/// Parses `KOKKOS_DEVICE_ID`, which must be a slot below `count`.
fn device_id(env: &Env, count: usize) -> Result<Option<usize>> {
    match launcher::parse_number(env, DEVICE_ID)?.map(|id| id as usize) {
        Some(id) if id >= count => Err(Error::input(format!(
            "{DEVICE_ID} is {id}, but Kokkos has only {} to choose from",
            count_of(count, "device")
        ))),
        id => Ok(id),
    }
}

/// Returns the first number below `count` that libstdc++'s `uniform_int_distribution` draws from a
/// `default_random_engine` with this seed. That engine is `minstd_rand0`, and the distribution rejects values beyond
/// the last whole step.
fn random_slot(seed: u32, count: usize) -> usize {
    const MODULUS: u64 = (1 << 31) - 1;
    const MULTIPLIER: u64 = 16807;
    let step = (MODULUS - 2) / count as u64;
    let mut state = (u64::from(seed) % MODULUS).max(1);
    loop {
        state = state * MULTIPLIER % MODULUS;
        if state - 1 < step * count as u64 {
            return ((state - 1) / step) as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    /// The expected draws were printed by a program built with g++ 12.
    #[test]
    fn random_draws_match_libstdcxx() {
        assert_eq!([1, 4242, 70000, 123456, 4000000].map(|pid| super::random_slot(pid, 6)), [0, 0, 3, 5, 1]);
    }
}
