//! Other running processes: what one of them sees, for `--pid`, and who has which GPU, for `ps`.

mod cgroups;
mod folder;
mod survey;
mod table;
mod view;

pub use folder::{ProcFolder, RUNTIME_NODES};
pub use survey::survey;
pub use view::asking_about;
