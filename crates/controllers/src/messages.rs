//! Messages in conditions and reports.

use unmoor_engine::text::{is_dns_subdomain, tidy};

/// The longest message in a condition or a report.
pub const MESSAGE_LIMIT: usize = 1500;

/// Refuses a name that the API server would refuse for a WorkloadCluster.
pub fn check_cluster_name(name: &str) -> Result<(), String> {
    match name.len() <= 63 && is_dns_subdomain(name) {
        true => Ok(()),
        false => Err(format!(
            "{name:?} cannot be the name of a cluster; use at most 63 of a-z, 0-9, dashes and dots"
        )),
    }
}

/// If the message ends in a command to run, the index just after the colon that introduces it.
pub fn command_start(message: &str) -> Option<usize> {
    let openings = [": kubectl ", ": helm ", ": flux ", ": unmoor -n "];
    openings.iter().filter_map(|opening| message.find(opening)).min().map(|colon| colon + 1)
}

/// Joins a message and one more sentence. A command stays at the end, where it can be copied, so a sentence with a
/// second command is left out.
pub fn and_also(message: &str, sentence: &str) -> String {
    match (command_start(message), command_start(sentence)) {
        (Some(_), Some(_)) => message.to_owned(),
        (Some(_), None) => {
            let room = MESSAGE_LIMIT.saturating_sub(message.len() + 2);
            format!("{}. {message}", tidy(sentence.trim_end_matches('.'), room))
        }
        (None, _) => format!("{}. {sentence}", message.trim_end_matches('.')),
    }
}
