//! Reads that many reconciles make at the same time, and can share.
//!
//! A reconcile takes only the answer to a request that was sent after it asked. So the answer is as fresh as that to a
//! request of its own, and never older than anything that the reconcile has read before.

use std::hash::Hash;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::per_key::PerKey;

/// How long a reconcile waits for others' requests, which may hang, before it sends its own.
const PATIENCE: Duration = Duration::from_millis(500);

/// The last answer, with the time at which its request was sent. Whoever has the lock is making the next request.
type LastAnswer<V> = Mutex<Option<(Instant, V)>>;

pub(super) struct SharedReads<K, V>(PerKey<K, LastAnswer<V>>);

impl<K: Eq + Hash, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self(PerKey::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SharedReads<K, V> {
    /// A failure is not shared: the next reconcile in line tries for itself.
    pub async fn read<E>(&self, key: K, request: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let asked = Instant::now();
        let shared = self.0.entry(key, Mutex::default);
        match timeout(PATIENCE, shared.value.lock()).await {
            Err(_) => request.await,
            Ok(mut last) => match &*last {
                Some((sent, answer)) if asked < *sent => Ok(answer.clone()),
                _ => {
                    let sent = Instant::now();
                    request.await.inspect(|answer| *last = Some((sent, answer.clone())))
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Each reader asks at a time, and its request would take a time and succeed or not. Returns whose answer each got.
    async fn answers(readers: &[(u64, u64, bool)]) -> Vec<Result<usize, usize>> {
        let reads = SharedReads::default();
        let read = async |(reader, &(at, takes, succeeds)): (usize, &(u64, u64, bool))| {
            sleep(Duration::from_millis(at)).await;
            let request = async {
                sleep(Duration::from_millis(takes)).await;
                if succeeds { Ok(reader) } else { Err(reader) }
            };
            reads.read("key", request).await
        };
        let answers = join_all(readers.iter().enumerate().map(read)).await;
        assert!(reads.0.is_empty());
        answers
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_gets_only_the_answer_to_a_request_that_was_sent_after_it_asked() {
        let readers = [0, 1, 2, 9, 11, 12].map(|at| (at, 10, true));
        assert_eq!(answers(&readers).await, [0, 1, 1, 1, 4, 4].map(Ok));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_fails_or_hangs_is_not_shared() {
        assert_eq!(answers(&[(0, 10, true), (1, 10, false), (2, 10, true)]).await, [Ok(0), Err(1), Ok(2)]);
        assert_eq!(answers(&[(0, 9000, false), (1, 10, true), (2, 10, true)]).await, [Err(0), Ok(1), Ok(2)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_is_cancelled_leaves_nothing_behind() {
        let reads = SharedReads::<_, ()>::default();
        let hanging = reads.read::<()>("key", std::future::pending());
        assert!(timeout(PATIENCE, hanging).await.is_err());
        assert!(reads.0.is_empty());
    }
}
