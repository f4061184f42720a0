//! What unmoor asks of Flux, and how it reads Flux's answers.

pub(crate) mod glimpse;
pub(crate) mod orphan;
pub(crate) mod placement;
pub(crate) mod release;
pub(crate) mod render;
pub(crate) mod retry;
pub(crate) mod schema;
pub(crate) mod source;
