//! The CNI commands.

use std::time::Duration;

use ipkeeper_proto::v1::{
    AddRequest, AttachmentId, CheckRequest, DelRequest, GcRequest, StatusRequest,
};
use serde_json::Value;

use crate::{
    args::Args,
    config::Config,
    daemon,
    delegate::Chain,
    environment::{Command, Environment},
    error::{Code, Error},
    missed_del,
    result::CniResult,
};

/// Longer than the daemon's `--add-wait`, and shorter than the kubelet's two minutes.
const ADD_PATIENCE: Duration = Duration::from_secs(110);
/// After this, a note does the daemon's part of DEL.
const DEL_PATIENCE: Duration = Duration::from_secs(3);
const QUERY_PATIENCE: Duration = Duration::from_secs(10);

/// What a runtime hands to a plugin.
pub struct Call<'a> {
    pub environment: &'a Environment,
    pub config: &'a Config,
}

pub fn add(call: &Call) -> Result<Value, Error> {
    let Call { environment, config } = call;
    let attachment = environment.attachment()?;
    let netns = environment.required("CNI_NETNS")?;
    environment.refuse_own_netns()?;
    let request = AddRequest {
        attachment: Some(attachment.clone()),
        netns: netns.into(),
        ..config.add_request(Args::parse(environment.optional("CNI_ARGS")?)?)?
    };
    let previous = config.previous_result()?.filter(|_| !config.ipam_only);
    let dns: Option<Value> = config.setting("dns")?;
    let routes = if config.ipam_only { config.setting("routes")? } else { None };

    // Only the daemon can tell that a pod asked for nothing, so its failure is never a fallback.
    let added = daemon::call(config, ADD_PATIENCE, async |node| node.add(request).await)?;
    if let Some(delegate) = config.delegate()?.filter(|_| added.delegate) {
        return Ok(delegate.add(call, previous)?.to_json(config.version));
    }
    let mut result = previous.unwrap_or_default();
    let finished = result.extend(added, netns, config.version).and_then(|()| {
        result.routes = routes.unwrap_or(result.routes);
        result.other.extend(dns.map(|dns| ("dns".into(), dns)));
        Chain::helpers(config).add(call, Some(result))
    });
    finished.map(|result| result.to_json(config.version)).inspect_err(|_| {
        if let Err(error) = detach(config, attachment) {
            eprintln!("ipkeeper: cannot undo a failed ADD: {error}");
        }
    })
}

pub fn del(call: &Call) -> Result<(), Error> {
    let Call { environment, config } = call;
    let attachment = environment.attachment()?;
    environment.refuse_own_netns()?;
    // Neither can have been used by an ADD if it cannot be read.
    let previous = config.previous_result().unwrap_or_default();
    let delegate = config.delegate().unwrap_or_default();

    let helpers = Chain::helpers(config).del(call, previous.as_ref());
    let ours = detach(config, attachment);
    let theirs = delegate.map_or(Ok(()), |delegate| {
        if !previous.as_ref().is_some_and(CniResult::is_ours) {
            return delegate.del(call, previous.as_ref());
        }
        // The pod was never the delegate's, so trouble there must not keep it from ending.
        if let Err(error) = delegate.del(call, None) {
            eprintln!("ipkeeper: ignoring the delegate's failure: {error}");
        }
        Ok(())
    });
    Error::all([ours, helpers, theirs])
}

fn detach(config: &Config, attachment: AttachmentId) -> Result<(), Error> {
    let request = DelRequest { attachment: Some(attachment.clone()) };
    daemon::call(config, DEL_PATIENCE, async |node| node.del(request).await).map(drop).or_else(
        |error| {
            eprintln!("ipkeeper: leaving a note for the daemon: {}", error.cause);
            missed_del::note(&config.state_dir()?, &attachment)
        },
    )
}

pub fn check(call: &Call) -> Result<(), Error> {
    let Call { environment, config } = call;
    let attachment = environment.attachment()?;
    let netns = environment.required("CNI_NETNS")?.into();
    let previous = config.previous_result()?.ok_or_else(|| {
        Error::new(Code::InvalidConfig, "CHECK has no \"prevResult\"", "pass the result of ADD")
    })?;
    let addresses = previous.addresses_of(&attachment.ifname);
    let request = CheckRequest { attachment: Some(attachment.clone()), netns, addresses };
    if daemon::call(config, QUERY_PATIENCE, async |node| node.check(request).await)?.known {
        // portmap 1.1.1 fails CHECK on a sound pod, so the helpers are not asked.
        return Ok(());
    }
    match config.delegate()?.filter(|_| !previous.is_ours()) {
        Some(delegate) => delegate.forward(call, Command::Check, Some(&previous)),
        None => Err(Error::new(
            Code::UnknownContainer,
            format!("{} of {} is not attached", attachment.ifname, attachment.container_id),
            "recreate the container",
        )),
    }
}

pub fn gc(call: &Call) -> Result<(), Error> {
    let config = call.config;
    let Some(valid) = config.valid_attachments()? else { return Ok(()) };
    let request = GcRequest { network: config.name.clone(), valid };
    let ours = daemon::call(config, ADD_PATIENCE, async |node| node.gc(request).await);
    Error::all([ours.map(drop), forward(call, Command::Gc)])
}

pub fn status(call: &Call) -> Result<(), Error> {
    let config = call.config;
    if config.setting("reportStatus")?.unwrap_or(true) {
        daemon::call(config, QUERY_PATIENCE, async |node| node.status(StatusRequest {}).await)
            .and_then(|status| status.not_ready.map_or(Ok(()), |failure| Err(failure.into())))
            .map_err(|error| Error::new(Code::NotAvailable, error.cause, error.fix))?;
    }
    forward(call, Command::Status)
}

fn forward(call: &Call, command: Command) -> Result<(), Error> {
    call.config.delegate()?.map_or(Ok(()), |delegate| delegate.forward(call, command, None))
}
