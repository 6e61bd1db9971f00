//! The built-in methods. Each module gives its method's objective and settings.

mod attention;
pub mod cocoop;
pub mod coop;
pub mod doprompt;
mod host;
pub mod ipl;
pub mod kgcoop;
mod latent;
pub mod linear_probe;
mod logistic;
pub mod maple;
pub mod mmrl;
pub mod msgcoop;
pub mod promptsrc;
pub mod representation;
pub mod selector;
pub mod zero_shot;

use crate::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .with::<ipl::Ipl>()
        .with::<msgcoop::MsgCoOp>()
        .with::<doprompt::DoPrompt<mmrl::Mmrl>>()
        .with::<doprompt::DoPrompt<maple::Maple>>()
        .with::<mmrl::Mmrl>()
        .with::<maple::Maple>()
        .with::<promptsrc::PromptSrc>()
        .with::<kgcoop::KgCoOp>()
        .with::<cocoop::CoCoOp>()
        .with::<coop::CoOp>()
        .with::<linear_probe::LinearProbe>()
        .with::<zero_shot::ZeroShot>()
}
