//! What the annotations of a pod and of its workload ask for.

use litemap::LiteMap;

use crate::input::MAX_SUBNETS;
use crate::{
    AddressList, Diagnosis, Explain, FailoverPolicy, Gateways, Identity, InputError, InputFault,
    Mac, PublicAddress, Reason, ReleasePolicy, nearest,
};

pub const ANNOTATION_PREFIX: &str = "ipkeeper.generals.space/";

/// The annotations that say where the addresses come from. An object may have one of them.
pub const SOURCE_KEYS: [&str; 4] = ["ip_address", "ip_pool", "pool", "subnet"];
const OTHER_KEYS: [&str; 8] =
    ["gateway", "release", "retry", "rollout", "failover", "public_address", IDENTITY_KEY, MAC_KEY];
pub const IDENTITY_KEY: &str = "identity";
pub(crate) const MAC_KEY: &str = "mac_address";
/// `false` turns the default of the namespace off.
const FIXED_KEY: &str = "fixed";

/// ipkeeper's annotations on one object, keyed without their prefix. The controller keeps them for
/// every pod, and a tree would take 500 bytes for the first one.
pub type Annotations = LiteMap<String, String>;

/// Picks ipkeeper's annotations out of all of an object's.
pub fn own_annotations<'a>(all: impl IntoIterator<Item = (&'a String, &'a String)>) -> Annotations {
    let own = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(ANNOTATION_PREFIX)?.to_owned(), value.clone()))
    };
    let own = Vec::from_iter(all.into_iter().filter_map(own));
    let mut annotations = Annotations::with_capacity(own.len());
    annotations.extend(own);
    annotations
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddressRequest {
    pub source: Source,
    /// The source is the default of the pod's namespace.
    pub by_default: bool,
    pub gateways: Gateways,
    /// `None` leaves it to the pool, and then to the default.
    pub release: Option<ReleasePolicy>,
    pub rollout: Rollout,
    /// `None` leaves it to the pool, and then to the IPSubnet.
    pub failover: Option<FailoverPolicy>,
    pub public_address: Option<PublicAddress>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    List(AddressList),
    /// A StaticIP in the pod's namespace.
    Pool(String),
    Subnet(String),
    /// Two or more, of which the pod's node decides: see [`AddressRequest::choose_subnet`].
    Subnets(Vec<String>),
}

/// What to do when a new pod of a rollout needs an old pod's address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rollout {
    /// Evict the old pod.
    #[default]
    Handover,
    /// Draw a spare address for each pod that the rollout adds to the replicas.
    Surge,
    /// Draw any number of spare addresses.
    Wait,
}

impl From<Source> for AddressRequest {
    fn from(source: Source) -> Self {
        Self {
            source,
            by_default: false,
            gateways: Gateways::default(),
            release: None,
            rollout: Rollout::default(),
            failover: None,
            public_address: None,
        }
    }
}

impl AddressRequest {
    /// The pod's annotations win, key by key. `None` means that no fixed address is asked for.
    pub fn parse(pod: &Annotations, workload: &Annotations) -> Result<Option<Self>, InputError> {
        // These two belong to the pod and not to the request, but a typo in them spoils it too.
        read(
            IDENTITY_KEY,
            pod.get(IDENTITY_KEY).or(workload.get(IDENTITY_KEY)),
            str::parse::<Identity>,
        )?;
        read(MAC_KEY, pod.get(MAC_KEY).or(workload.get(MAC_KEY)), Mac::parse_chosen)?;
        read(FIXED_KEY, pod.get(FIXED_KEY).or(workload.get(FIXED_KEY)), switch)?;
        let Some(source) = source(pod)?.map_or_else(|| source(workload), |own| Ok(Some(own)))?
        else {
            // A misspelt key must not start the pod with some other address.
            return unknown_keys(pod, workload).next().map_or(Ok(None), Err);
        };
        let value = |key| pod.get(key).or_else(|| workload.get(key));
        let gateways = read("gateway", value("gateway"), Gateways::parse)?.unwrap_or_default();
        if let Source::List(list) = &source {
            gateways.check(list).map_err(|error| error.within(&full("gateway")))?;
        }
        Ok(Some(Self { gateways, ..Self::with_policies(source, pod, workload)? }))
    }

    /// A request for `source` with the annotations that hold for every interface of the pod.
    pub fn with_policies(
        source: Source,
        pod: &Annotations,
        workload: &Annotations,
    ) -> Result<Self, InputError> {
        let value = |key| pod.get(key).or_else(|| workload.get(key));
        let release = read("release", value("release"), str::parse)?;
        let rollout = read("rollout", value("rollout"), rollout)?.unwrap_or_default();
        let failover = read("failover", value("failover"), str::parse)?;
        let public_address = read("public_address", value("public_address"), str::parse)?;
        Ok(Self { release, rollout, failover, public_address, ..source.into() })
    }
}

/// The annotations that are passed over although the pod gets a fixed address.
pub fn misspelt_annotations(pod: &Annotations, workload: &Annotations) -> Vec<Diagnosis> {
    let ignored = |error: InputError| {
        Diagnosis::new(
            Reason::AnnotationIgnored,
            format!("{error}, and has no effect"),
            error.fix(),
        )
    };
    if !names_source(pod, workload) {
        return Vec::new();
    }
    let overruled = is_opted_out(pod, workload).then(|| {
        let cause = format!("{} has no effect, because a fixed address is named", full(FIXED_KEY));
        let fix = "remove one of the two, since it only turns a namespace's default off";
        Diagnosis::new(Reason::AnnotationIgnored, cause, fix)
    });
    unknown_keys(pod, workload).map(ignored).chain(overruled).collect()
}

/// For a pod that got no fixed address, the annotations that would only have qualified one.
pub fn annotations_without_source(pod: &Annotations, workload: &Annotations) -> Option<Diagnosis> {
    let is_present = |key: &&str| pod.contains_key(*key) || workload.contains_key(*key);
    // A MAC is set whatever the address is.
    let mut qualifiers = OTHER_KEYS.into_iter().filter(|key| *key != MAC_KEY);
    let wish = Some(FIXED_KEY).filter(is_present).filter(|_| !is_opted_out(pod, workload));
    let key = qualifiers.find(is_present).or(wish).filter(|_| !names_source(pod, workload))?;
    let cause = format!("{} has no effect, because no fixed address is asked for", full(key));
    let fix = format!("add one of {}, or remove it", SOURCE_KEYS.join(", "));
    Some(Diagnosis::new(Reason::AnnotationIgnored, cause, fix))
}

pub(crate) fn is_opted_out(pod: &Annotations, workload: &Annotations) -> bool {
    pod.get(FIXED_KEY).or(workload.get(FIXED_KEY)).is_some_and(|text| switch(text) == Ok(false))
}

fn known() -> impl Iterator<Item = &'static str> {
    SOURCE_KEYS.into_iter().chain(OTHER_KEYS).chain([FIXED_KEY])
}

pub(crate) fn is_known(key: &str) -> bool {
    known().any(|known| known == key)
}

pub(crate) fn names_source(pod: &Annotations, workload: &Annotations) -> bool {
    SOURCE_KEYS.into_iter().any(|key| pod.contains_key(key) || workload.contains_key(key))
}

pub(crate) fn unknown_keys<'a>(
    pod: &'a Annotations,
    workload: &'a Annotations,
) -> impl Iterator<Item = InputError> + 'a {
    let keys = pod.keys().chain(workload.keys().filter(|key| !pod.contains_key(*key)));
    let unknown = keys.filter(|key| !is_known(key));
    unknown.map(move |key| {
        InputError::new(&full(key), InputFault::UnknownAnnotation(nearest(key, known())))
    })
}

pub(crate) fn full(key: &str) -> String {
    format!("{ANNOTATION_PREFIX}{key}")
}

pub(crate) fn read<T>(
    key: &str,
    value: Option<&String>,
    parse: impl FnOnce(&str) -> Result<T, InputError>,
) -> Result<Option<T>, InputError> {
    value.map(|text| parse(text).map_err(|error| error.within(&full(key)))).transpose()
}

pub(crate) fn source(annotations: &Annotations) -> Result<Option<Source>, InputError> {
    let mut present = SOURCE_KEYS.into_iter().filter(|key| annotations.contains_key(*key));
    let Some(key) = present.next() else { return Ok(None) };
    if let Some(second) = present.next() {
        return Err(InputError::new(&full(second), InputFault::TwoSources(key)));
    }
    read(key, annotations.get(key), |text| match key {
        "ip_address" => AddressList::parse_single(text).map(Source::List),
        "ip_pool" => AddressList::parse(text).map(Source::List),
        "pool" => Source::pool(text),
        _ => subnets(text),
    })
}

impl Source {
    pub fn pool(name: &str) -> Result<Self, InputError> {
        object_name(name).map(Self::Pool)
    }

    pub fn subnet(name: &str) -> Result<Self, InputError> {
        object_name(name).map(Self::Subnet)
    }
}

/// One name, or several with commas between them.
fn subnets(text: &str) -> Result<Source, InputError> {
    let mut names = Vec::new();
    for name in text.split(',').map(object_name) {
        let name = name?;
        names.extend((!names.contains(&name)).then_some(name));
        if names.len() > MAX_SUBNETS {
            return Err(InputError::new(text, InputFault::TooManySubnets));
        }
    }
    Ok(if names.len() == 1 { Source::Subnet(names.remove(0)) } else { Source::Subnets(names) })
}

fn switch(text: &str) -> Result<bool, InputError> {
    let word = text.trim().to_ascii_lowercase();
    word.parse().map_err(|_| InputError::new(text, InputFault::BadSwitch))
}

/// The name goes into a URL, so nothing else may pass.
pub(crate) fn object_name(text: &str) -> Result<String, InputError> {
    let name = text.trim();
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if name.is_empty() {
        Err(InputError::new(text, InputFault::Empty))
    } else if name.len() <= 253
        && name.starts_with(edge)
        && name.chars().all(|c| edge(c) || "-.".contains(c))
    {
        Ok(name.to_owned())
    } else {
        Err(InputError::new(text, InputFault::BadName))
    }
}

fn rollout(text: &str) -> Result<Rollout, InputError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "handover" => Ok(Rollout::Handover),
        "surge" => Ok(Rollout::Surge),
        "wait" => Ok(Rollout::Wait),
        _ => Err(InputError::new(text, InputFault::BadRollout)),
    }
}
