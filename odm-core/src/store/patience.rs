use std::time::Duration;

use tokio::time::Instant;

use super::{Odm, options::Options};
use crate::{Error, Result};

/// Waits between attempts, longer each time, until the deadline.
pub(crate) struct Patience {
    pub deadline: Instant,
    attempts: u32,
}

impl Patience {
    pub fn new(odm: &Odm, options: &Options) -> Self {
        const A_YEAR: Duration = Duration::from_secs(365 * 86_400);
        Self {
            deadline: Instant::now() + options.timeout.unwrap_or(odm.engine().settings.deadline).min(A_YEAR),
            attempts: 0,
        }
    }

    pub async fn wait(&mut self) -> Result<()> {
        self.attempts += 1;
        let longest = 1_000u64 << self.attempts.min(6);
        let until = Instant::now() + Duration::from_micros(fastrand::u64(0..longest));
        if until >= self.deadline {
            return Err(Error::Timeout);
        }
        tokio::time::sleep_until(until).await;
        Ok(())
    }
}
