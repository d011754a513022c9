//! Checks TC3-HMAC-SHA256 signatures.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::HeaderMap;
use ring::{digest, hmac};

use super::request::{Refusal, require};

/// Keys that the account accepts.
#[derive(Clone, Debug)]
pub struct Key {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed()
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

struct Authorization<'a> {
    id: &'a str,
    date: &'a str,
    service: &'a str,
    signed: Vec<&'a str>,
    signature: &'a str,
}

impl<'a> Authorization<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (credential, rest) =
            text.strip_prefix("TC3-HMAC-SHA256 Credential=")?.split_once(", SignedHeaders=")?;
        let (signed, signature) = rest.split_once(", Signature=")?;
        let [id, date, service, "tc3_request"] = credential.split('/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let signed: Vec<_> = signed.split(';').collect();
        let enough =
            signed.is_sorted() && signed.contains(&"content-type") && signed.contains(&"host");
        enough.then_some(Self { id, date, service, signed, signature })
    }

    fn expected(&self, secret: &str, headers: &HeaderMap, body: &[u8]) -> String {
        let hash = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA256, bytes));
        let mac = |key: &[u8], text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
        };
        let line =
            |name: &&str| format!("{name}:{}\n", header(headers, name).trim().to_lowercase());
        let block: String = self.signed.iter().map(line).collect();
        let canonical = ["POST", "/", "", &block, &self.signed.join(";"), &hash(body)].join("\n");
        let scope = [self.date, self.service, "tc3_request"].join("/");
        let text = [
            "TC3-HMAC-SHA256",
            header(headers, "x-tc-timestamp"),
            &scope,
            &hash(canonical.as_bytes()),
        ];
        let for_date = mac(format!("TC3{secret}").as_bytes(), self.date);
        let for_service = mac(for_date.as_ref(), self.service);
        hex::encode(mac(mac(for_service.as_ref(), "tc3_request").as_ref(), &text.join("\n")))
    }
}

/// Returns the service that the request was signed for. The cloud's clock is `ahead` seconds fast.
pub fn verify(
    keys: &[Key],
    ahead: i64,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<String, Refusal> {
    let given = Authorization::parse(header(headers, "authorization"))
        .ok_or_else(|| Refusal::violation("the Authorization header is malformed"))?;
    let timestamp: i64 = header(headers, "x-tc-timestamp").parse().unwrap_or_default();
    require(
        (now() + ahead - timestamp).abs() <= 300,
        "AuthFailure.SignatureExpire",
        "Signature expired",
    )?;
    let date = jiff::Timestamp::from_second(timestamp).unwrap().strftime("%F").to_string();
    // These messages quote the request, which a client must not pass on.
    let key = keys.iter().find(|key| key.id == given.id);
    let key = key.ok_or_else(|| {
        Refusal::new("AuthFailure.SecretIdNotFound", format!("No SecretId {}", given.id))
    })?;
    let token = header(headers, "x-tc-token");
    require(
        key.token.as_deref().unwrap_or_default() == token,
        "AuthFailure.TokenFailure",
        format!("Bad token {token}"),
    )?;
    let signed =
        given.date == date && given.expected(&key.secret, headers, body) == given.signature;
    require(signed, "AuthFailure.SignatureFailure", "The signature does not match")?;
    Ok(given.service.to_owned())
}
