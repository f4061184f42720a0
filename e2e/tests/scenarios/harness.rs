//! What each module of scenarios is written with.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use unmoor_e2e::fleet::Fleet;

#[derive(Clone)]
pub struct Scenario {
    pub name: String,
    /// Whether the scenario stops, restarts or removes something that others use, and so needs a sandbox to itself.
    pub alone: bool,
    /// Whether its Plugins get manifests in place of their charts.
    pub uses_manifests: bool,
    pub body: for<'a> fn(&'a Fleet) -> LocalBoxFuture<'a, Result<()>>,
}

/// Lists a module's scenarios. One that is left out is dead code, which fails the lint.
macro_rules! scenarios {
    ($(together: [$($together:ident),* $(,)?])? $(,)? $(alone: [$($alone:ident),* $(,)?])? $(,)?) => {
        pub fn all() -> Vec<$crate::harness::Scenario> {
            vec![$($($crate::harness::scenarios!(@one $together false),)*)? $($($crate::harness::scenarios!(@one $alone true),)*)?]
        }
    };
    (@one $body:ident $alone:literal) => {
        $crate::harness::Scenario {
            name: format!("{}::{}", module_path!().trim_start_matches("scenarios::"), stringify!($body)),
            alone: $alone,
            uses_manifests: false,
            body: |fleet| Box::pin($body(fleet)),
        }
    };
}
pub(crate) use scenarios;
