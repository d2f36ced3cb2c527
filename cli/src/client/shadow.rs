//! `tailrace shadow` and `tailrace promote`.

use std::time::{Duration, Instant};

use tailrace_proto::{PromoteRequest, RemoveShadowRequest, ShadowRequest, ShadowResponse};
use tracing::{info, warn};

use super::args::ShadowArgs;
use super::connection::{Connection, call};
use super::{lifecycle, request_id, status};
use crate::args::SpecArgs;
use crate::exit::Failure;
use crate::{console, spec_files};

const POLL: Duration = Duration::from_millis(100);
/// A cut takes less than this, and is not worth a word.
const QUIET: Duration = Duration::from_secs(2);

pub async fn shadow(to: &Connection, args: ShadowArgs) -> Result<(), Failure> {
    if let Some(name) = args.remove {
        let status = call!(to, remove_shadow, RemoveShadowRequest { name })?;
        return to.print(&status::json(&status), &format!("{} has no shadow", status.name));
    }
    let yaml = spec_files::submission(&SpecArgs { files: args.files })?;
    let request = ShadowRequest { yaml, reset: args.reset, request_id: request_id() };
    let made = repeat(to, async || call!(to, shadow, request.clone())).await?;
    if !to.json && !made.difference.is_empty() {
        console::print(&console::printable(&made.difference))?;
    }
    let name = made.name;
    let is_ready = async || {
        let gone = || Failure::Failed(format!("the shadow of {name} has been removed"));
        let shadow = to.status(&name).await?.shadow.ok_or_else(gone)?;
        if shadow.state().has_ended() && !shadow.healthy {
            return Err(Failure::Failed(format!("the shadow has paused: {}", shadow.reason)));
        }
        let waiting_for =
            if shadow.healthy { "the shadow to catch up".into() } else { shadow.reason };
        Ok(ShadowResponse { done: shadow.ready, waiting_for, ..ShadowResponse::default() })
    };
    repeat(to, is_ready).await?;
    let status = to.status(&name).await?;
    to.print(&status::json(&status), &format!("the shadow of {name} is ready to be promoted"))
}

pub async fn promote(to: &Connection, name: String, force: bool) -> Result<(), Failure> {
    let request = PromoteRequest { name, force, request_id: request_id() };
    let name = repeat(to, async || call!(to, promote, request.clone())).await?.name;
    let status = lifecycle::wait(to, to.status(&name).await?).await?;
    let text = format!("version {} is live\n{}", status.version, status::headline(&status));
    to.print(&status::json(&status), &text)
}

/// Asks until it is done, and says what that is waiting for.
async fn repeat(
    to: &Connection,
    ask: impl AsyncFn() -> Result<ShadowResponse, Failure>,
) -> Result<ShadowResponse, Failure> {
    let (started, mut told, mut warned) = (Instant::now(), String::new(), false);
    loop {
        let response = ask().await?;
        if !response.warnings.is_empty() && !std::mem::replace(&mut warned, true) {
            response.warnings.iter().for_each(|warning| warn!("{warning}"));
        }
        if response.done {
            return Ok(response);
        }
        if started.elapsed() > QUIET
            && !response.waiting_for.is_empty()
            && response.waiting_for != told
        {
            told = response.waiting_for.clone();
            info!("waiting for {}", console::printable(&told));
        }
        tokio::time::sleep(POLL).await;
        if to.is_overdue() {
            return Err(Failure::Failed(format!("gave up waiting for {}", response.waiting_for)));
        }
    }
}
