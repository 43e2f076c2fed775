//! `visdev verify`.

use clap::ArgMatches;
use visdev::{Certainty, Device, List, Probe, Severity, Source};

use crate::output::{self, Failure, Status};
use crate::{arguments, list};

#[derive(serde::Serialize)]
struct Report<'a> {
    format: u32,
    agree: bool,
    predicted: &'a List,
    probed: &'a List,
}

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let query = arguments::query(matches)?;
    let predicted = query.clone().probe(Probe::Never).run()?;
    let probed = query.probe(Probe::Always).run()?;
    if probed.source() != Source::Runtime {
        let troubles =
            probed.notes().iter().filter(|note| ["no-helper", "no-runtime", "probe-failed"].contains(&note.code()));
        let causes: Vec<&str> = troubles.map(|note| note.message()).collect();
        let cause = if causes.is_empty() { "no runtime shows a GPU".into() } else { causes.join("; ") };
        return Err(Failure::bad_input(format!("nothing was verified, for there is no runtime to ask: {cause}")));
    }
    let agree = predicted.startup() == probed.startup()
        && predicted.len() == probed.len()
        && predicted.iter().zip(&probed).all(|(predicted, probed)| is_same(predicted, probed));
    if matches.get_flag("json") {
        output::print_json(&Report { format: 1, agree, predicted: &predicted, probed: &probed })?;
    } else {
        output::print(text(&predicted, &probed, agree))?;
        output::warn(probed.notes().iter().filter(|note| note.severity() == Severity::Error), &[]);
    }
    Ok(Status::finding_if(!agree))
}

/// A UUID that the files did not give is no prediction.
fn is_same(predicted: &Device, probed: &Device) -> bool {
    (predicted.key(), predicted.tiles()) == (probed.key(), probed.tiles())
        && predicted.uuid().is_none_or(|uuid| probed.uuid() == Some(uuid))
}

fn text(predicted: &List, probed: &List, agree: bool) -> String {
    let cell = |device: Option<&Device>| {
        device.map_or("-".into(), |device| {
            let tiles = if device.tiles().is_empty() { String::new() } else { format!(" tiles {:?}", device.tiles()) };
            format!("{} {}{tiles}", device.key().or(device.name()).unwrap_or("?"), device.uuid().unwrap_or("(no UUID)"))
        })
    };
    let mut text = format!("predicted  {}\nprobed     {}\n", list::heading(predicted), list::heading(probed));
    let rows = predicted.len().max(probed.len());
    let width = predicted.iter().map(|device| cell(Some(device)).len()).max().unwrap_or(0).max("PREDICTED".len());
    if rows > 0 {
        text += &format!("\nORDINAL  {:width$}      PROBED\n", "PREDICTED");
    }
    for ordinal in 0..rows {
        let (ours, theirs) = (predicted.get(ordinal), probed.get(ordinal));
        let sign = if ours.zip(theirs).is_some_and(|(ours, theirs)| is_same(ours, theirs)) { "==" } else { "!=" };
        text += &format!("{ordinal:<7}  {:width$}  {sign}  {}\n", cell(ours), cell(theirs));
    }
    text + match (agree, predicted.certainty()) {
        (true, _) => "\nThe prediction agrees with the runtime.\n",
        (false, Certainty::Unknown) => {
            "\nThe runtime differs from the prediction, which was only a guess; visdev asks the runtime here.\n"
        }
        (false, _) => {
            "\nThe runtime differs from the prediction. Please report this, with the output of `visdev capture`.\n"
        }
    }
}
