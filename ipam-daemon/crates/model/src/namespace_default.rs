//! The pool or subnet that a Namespace names for its pods that ask for nothing.

use std::net::IpAddr;

use crate::request::{full, is_known, is_opted_out, names_source, source, unknown_keys};
use crate::{AddressRequest, Annotations, Diagnosis, InputError, Pod, Reason, Workload};

const KEYS: [&str; 2] = ["pool", "subnet"];

/// ipkeeper's annotations on a Namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NamespaceDefault(pub Annotations);

impl NamespaceDefault {
    pub fn none() -> &'static Self {
        static NONE: NamespaceDefault = NamespaceDefault(Annotations::new());
        &NONE
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The annotation that names the default.
    fn named(&self) -> Result<Annotations, InputError> {
        let entry = |key: &str| Some((key.to_owned(), self.0.get(key)?.clone()));
        let named: Annotations = KEYS.into_iter().filter_map(entry).collect();
        // As on a workload, a misspelt key must not start the pods with other addresses.
        let misspelt = || unknown_keys(&self.0, &Self::none().0).next();
        let fault = source(&named).map_or_else(Some, |found| found.map_or_else(misspelt, |_| None));
        let Some(fault) = fault else { return Ok(named) };
        let place = fault.field.as_ref().map(|field| format!("the Namespace's {field}"));
        Err(fault.within(place.as_deref().unwrap_or("on the Namespace")))
    }

    /// The request of a pod for which [`AddressRequest::parse`] found none.
    pub fn request(
        &self,
        pod: &Annotations,
        workload: &Annotations,
    ) -> Result<Option<AddressRequest>, InputError> {
        if self.is_empty() || is_opted_out(pod, workload) {
            return Ok(None);
        }
        let mut above = self.named()?;
        above.extend(workload.clone());
        let request = AddressRequest::parse(pod, &above)?;
        Ok(request.map(|request| AddressRequest { by_default: true, ..request }))
    }

    /// A warning about an annotation that means nothing on a Namespace, and stops no pod.
    pub fn ignored(&self) -> Option<Diagnosis> {
        let has_default = KEYS.into_iter().any(|key| self.0.contains_key(key));
        let mut others = self.0.keys().filter(|key| !KEYS.contains(&key.as_str()));
        let key = others.find(|key| has_default || is_known(key))?;
        let cause = format!("{} has no effect on a Namespace", full(key));
        let fix = "a Namespace takes only pool, subnet and allow_public_address, so move it to a workload or remove it";
        Some(Diagnosis::new(Reason::AnnotationIgnored, cause, fix))
    }

    /// For a pod that runs with an address that is not fixed.
    pub fn not_applied() -> Diagnosis {
        Diagnosis::new(
            Reason::AddressNotApplied,
            "it started without its namespace's default, and has no fixed address",
            "recreate it when that suits, since a default evicts nobody",
        )
    }

    /// For a pod that runs with an address of a default that has been changed or removed.
    pub fn superseded(address: IpAddr) -> Diagnosis {
        Diagnosis::new(
            Reason::RequestChanged,
            format!(
                "it keeps {address} from an earlier default of its namespace, and its successor \
                 will not get that address"
            ),
            "recreate it when that suits, or name the earlier pool or subnet on its workload",
        )
    }
}

impl Pod {
    /// Whether the default of its namespace decides, if there is one. A static pod must be able to
    /// start with no API server, so it follows none.
    pub fn follows_default(&self, chain: &[Workload]) -> bool {
        let none = Annotations::new();
        let above = chain.last().map_or(&none, |top| &top.annotations);
        let own = &self.annotations;
        !(self.is_static
            || self.host_network
            || names_source(own, above)
            || is_opted_out(own, above))
    }
}
