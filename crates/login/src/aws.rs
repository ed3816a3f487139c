//! A token for Amazon MSK's IAM access control: a request to connect, presigned with Signature Version 4.

mod credentials;

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::{digest, hmac};

pub use self::credentials::Credentials;
use crate::{Token, http};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const SERVICE: &str = "kafka-cluster";
const LIFE: Duration = Duration::from_mins(15);

pub struct MskIam {
    pub region: String,
    /// With none, they come from the environment.
    pub credentials: Option<Credentials>,
    /// If the environment has none, those of the EC2 instance's role are asked for.
    pub instance_role: bool,
}

impl MskIam {
    /// From a broker's name, such as `b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098`.
    pub fn region_of(brokers: &str) -> Option<&str> {
        Some(brokers.split_once(".amazonaws.com")?.0.rsplit_once('.')?.1)
    }

    pub(crate) fn token(&self) -> Result<Token, String> {
        let find = || Credentials::find(&self.region, self.instance_role, &|name| std::env::var(name).ok());
        self.sign(&self.credentials.clone().map_or_else(find, Ok)?, SystemTime::now())
    }

    pub fn sign(&self, credentials: &Credentials, now: SystemTime) -> Result<Token, String> {
        let time = jiff::Timestamp::try_from(now).map_err(|_| "this machine's clock is wrong")?;
        let (day, time) = (time.strftime("%Y%m%d").to_string(), time.strftime("%Y%m%dT%H%M%SZ").to_string());
        let (host, scope) =
            (format!("kafka.{}.amazonaws.com", self.region), [&day, &self.region, SERVICE, "aws4_request"]);
        // In the order of their names.
        let parameters = [
            ("Action", Some(format!("{SERVICE}:Connect"))),
            ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
            ("X-Amz-Credential", Some(format!("{}/{}", credentials.access_key_id, scope.join("/")))),
            ("X-Amz-Date", Some(time.clone())),
            ("X-Amz-Expires", Some(LIFE.as_secs().to_string())),
            ("X-Amz-Security-Token", credentials.session_token.clone()),
            ("X-Amz-SignedHeaders", Some("host".to_owned())),
        ];
        let pairs =
            parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", http::encode(&value?))));
        let query = pairs.collect::<Vec<_>>().join("&");

        let hash = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
        let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", hash(""));
        let signed = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), hash(&request));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let signature =
            scope.into_iter().chain([&*signed]).fold(format!("AWS4{}", credentials.secret_access_key).into(), sign);
        let url = format!("https://{host}/?{query}&X-Amz-Signature={}&User-Agent=walrace", hex::encode(signature));
        Ok(Token { value: URL_SAFE_NO_PAD.encode(url), expires: now + LIFE })
    }
}
