//! The built-in methods. Each module gives its method's objective and settings.

pub mod ipl;
pub mod mmrl;
pub mod representation;
mod selector;
pub mod zero_shot;

use crate::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry.with::<ipl::Ipl>().with::<mmrl::Mmrl>().with::<zero_shot::ZeroShot>()
}
