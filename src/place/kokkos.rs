//! The device that Kokkos would choose (`Kokkos::Impl::get_gpu`, as of 5.1).

use super::launcher;
use super::launcher::{Launcher, Rank};
use crate::mask::stream_integers;
use crate::model::{Code, Env, Error, Note, Result};
use crate::text::quoted;

pub(super) const VISIBLE: &str = "KOKKOS_VISIBLE_DEVICES";
const DEVICE_ID: &str = "KOKKOS_DEVICE_ID";
const MAP_BY: &str = "KOKKOS_MAP_DEVICE_ID_BY";
pub(super) const VARIABLES: [&str; 3] = [VISIBLE, DEVICE_ID, MAP_BY];

/// Kokkos takes the first of these that is there, and knows no others. PALS is new in 5.1.
pub(super) fn rank(env: &Env) -> Result<Option<Rank>> {
    let known =
        [Launcher::OpenMpi, Launcher::Mvapich2, Launcher::Hydra, Launcher::Slurm, Launcher::CrayPmi, Launcher::Pals];
    for launcher in known {
        if let Some(rank) = launcher::read(env, launcher)? {
            return Ok(Some(rank));
        }
    }
    Ok(None)
}

/// The ordinals that Kokkos chooses among, with order and repeats kept.
pub(super) fn candidates(env: &Env, count: usize) -> Result<Vec<usize>> {
    let Some(value) = env.get(VISIBLE) else { return Ok((0..count).collect()) };
    let ordinal = |number: i32| match usize::try_from(number) {
        Ok(ordinal) if ordinal < count => Ok(ordinal),
        _ => Err(Error::input(format!("{VISIBLE} names device {number}, but the masks leave 0 to {}", count - 1))),
    };
    let ordinals = stream_integers(value).map(ordinal).collect::<Result<Vec<_>>>()?;
    if ordinals.is_empty() {
        return Err(Error::input(format!("{VISIBLE} is {}, which names no device", quoted(value))));
    }
    Ok(ordinals)
}

/// For a pick by another policy, which Kokkos's own list would override.
pub(super) fn filter_warning(env: &Env) -> Option<Note> {
    let value = quoted(env.get(VISIBLE)?);
    let message = format!("{VISIBLE} is {value}, so Kokkos filters the list again; unset it, or use the kokkos policy");
    Some(Note::warning(Code::FILTERS_AGAIN, message).with_variable(VISIBLE))
}

/// A position among `count` candidates, unless Kokkos goes by the local rank.
pub(super) fn fixed_choice(env: &Env, count: usize, pid: u32) -> Result<Option<usize>> {
    let is_random = is_random(env)?;
    Ok(device_id(env, count)?.or(is_random.then(|| draw(pid, count))))
}

/// The same, for ranks that have no process yet.
pub(super) fn foreseen_choice(env: &Env, count: usize) -> Result<Option<usize>> {
    match device_id(env, count)? {
        None if is_random(env)? => Err(Error::argument(format!("{MAP_BY} is `random`, which no plan can foresee"))),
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

fn device_id(env: &Env, count: usize) -> Result<Option<usize>> {
    match launcher::number(env, DEVICE_ID)?.map(|id| id as usize) {
        Some(id) if id >= count => {
            Err(Error::input(format!("{DEVICE_ID} is {id}, but Kokkos has only {count} devices to choose from")))
        }
        id => Ok(id),
    }
}

/// The first draw of libstdc++'s `uniform_int_distribution` from a `default_random_engine` with this seed.
fn draw(seed: u32, count: usize) -> usize {
    const MODULUS: u64 = (1 << 31) - 1;
    let step = (MODULUS - 2) / count as u64;
    let mut state = (u64::from(seed) % MODULUS).max(1);
    loop {
        state = state * 16807 % MODULUS;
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
        assert_eq!([1, 4242, 70000, 123456, 4000000].map(|pid| super::draw(pid, 6)), [0, 0, 3, 5, 1]);
    }
}
