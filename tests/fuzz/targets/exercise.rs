//! Does everything that can be done with a list.

use visdev::{Bind, List, PickOptions, Policy};

pub fn exercise(list: &List) {
    let mut shown = list.explain().to_string() + &serde_json::to_string(&list.explain()).unwrap();
    let mut keep = |outcome: visdev::Result<String>| shown += &outcome.unwrap_or_else(|error| error.to_string());
    keep(list.topology_string(&[1, 2]));
    keep(list.quda_topology_string(&[1, 1, 1, 2]));
    keep(list.normal_form().map(|change| change.to_string()));
    keep(list.locality().map(|locality| locality.to_string()));
    for policy in [Policy::Block, Policy::Closest, Policy::Kokkos] {
        let pick = list.pick(&PickOptions::new().policy(policy).cpus("0-3").share(true));
        keep(pick.and_then(|pick| Ok(list.bind(&pick, Bind::Only)?.then(list.bind_nic(&pick)?).to_string())));
    }
    assert!(shown.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{shown:?}");
}
