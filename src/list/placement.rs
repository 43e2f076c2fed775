//! What a list gives a rank, and a whole node's ranks.

use super::List;
use crate::model::Result;
use crate::place::{self, Bind, Pick, PickOptions, Plan, Rank, together};
use crate::sys;
use crate::text::Text;

/// The CPUs that the calling thread may run on, as [`PickOptions::cpus`] takes them. `None` off Linux.
pub fn affinity() -> Option<String> {
    sys::affinity().map(|cpus| cpus.to_string())
}

impl List {
    /// Chooses this rank's devices among the visible ones, with its CPUs and memory.
    ///
    /// The rank takes the others to see what it sees, unless the options have their [offers](PickOptions::offers).
    ///
    /// ```
    /// match visdev::visible()?.pick(&visdev::PickOptions::new()) {
    ///     Ok(pick) => println!("local rank {} gets ordinal {}", pick.local_rank(), pick.device().ordinal()),
    ///     Err(refusal) => eprintln!("{refusal}"),
    /// }
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Refused`](crate::ErrorKind::Refused) if the list is empty or ranks are sure to share a device;
    /// [`UnknownList`](crate::ErrorKind::UnknownList); [`Input`](crate::ErrorKind::Input) for a bad launcher or Kokkos variable;
    /// [`Argument`](crate::ErrorKind::Argument) for options that do not fit; and those of [`List::find`].
    #[doc(alias = "visdev_pick_open")]
    pub fn pick(&self, options: &PickOptions) -> Result<Pick> {
        let rank = Rank::new(options, &self.env)?;
        let scene = self.scene(options, Bind::None, rank.at_least() > 1)?;
        match &options.offers {
            Some(offers) => together::choose(&scene, rank, options, offers),
            None => place::choose_alone(&scene, rank, options),
        }
    }

    /// One line that tells the other local ranks what this one can take. Gather all of theirs, as over MPI, and hand
    /// them to [`PickOptions::offers`]. Only the same version of visdev is sure to read it.
    ///
    /// ```
    /// # let gather = |own: String| [own];
    /// let (gpus, options) = (visdev::visible()?, visdev::PickOptions::new());
    /// // A rank that has no offer still takes part, so that none is left waiting.
    /// let offers = gather(gpus.offer(&options).unwrap_or_default());
    /// println!("{:?}", gpus.pick(&options.offers(offers)).map(|pick| pick.device().ordinal()));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`List::pick`], except that nothing is refused for sharing yet.
    #[doc(alias = "visdev_offer")]
    pub fn offer(&self, options: &PickOptions) -> Result<String> {
        let rank = Rank::new(options, &self.env)?;
        together::offer(&self.scene(options, Bind::None, true)?, &rank, options)
    }

    /// What each of `ranks` ranks would get if all saw this list. No launcher's variables are read.
    ///
    /// ```
    /// match visdev::visible()?.plan(2, &visdev::PickOptions::new().policy(visdev::Policy::Spread)) {
    ///     Ok(plan) => print!("{plan}"),
    ///     Err(refusal) => eprintln!("{refusal}"),
    /// }
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Refused`](crate::ErrorKind::Refused) if ranks would share a device and may not; otherwise as [`List::pick`]
    /// and [`List::locality`].
    #[doc(alias = "visdev_plan_open")]
    pub fn plan(&self, ranks: u32, options: &PickOptions) -> Result<Plan> {
        let (picks, mut notes) = together::imagine(&self.scene(options, Bind::Only, ranks > 1)?, ranks, options)?;
        let locality = self.locality()?;
        let mut nics = Vec::new();
        for pick in &picks {
            let allotment = locality.allot(pick.devices(), &self.machine.node);
            nics.push(allotment.nics.iter().map(|nic| Text::new(nic.name())).collect());
            for note in allotment.notes {
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
        Ok(Plan { picks, nics, notes })
    }
}
