//! `[kafka.auth]`, and the same under a Kafka subscriber.

use walrace_login::{Credentials, Login, MskIam, OAuth};

use super::interpolate::Resolver;
use super::setting::{Setting, Text, parse_boolean, parse_word};
use super::toml_file::{ConfigError, Place, Table};

const OAUTH: [&str; 6] = ["kind", "token_url", "client_id", "client_secret", "scope", "extensions"];
const MSK_IAM: [&str; 6] = ["kind", "region", "access_key_id", "secret_access_key", "session_token", "instance_role"];

#[derive(Debug)]
pub(super) struct Section {
    place: Place,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    OAuth {
        token_url: Setting<String>,
        client: [Text; 2],
        scope: Option<Text>,
        extensions: Vec<(String, Text)>,
    },
    MskIam {
        region: Option<Text>,
        keys: Option<[Text; 2]>,
        session_token: Option<Text>,
        instance_role: Option<Setting<bool>>,
    },
}

impl Section {
    pub(super) fn read(kafka: &Table) -> Result<Option<Section>, ConfigError> {
        let Some(table) = kafka.section("auth", &[OAUTH, MSK_IAM].concat())? else { return Ok(None) };
        let kind = table.require("kind")?;
        let is_oauth = parse_word(kind.string()?, &[("oauth", true), ("aws-msk-iam", false)]);
        let is_oauth = is_oauth.map_err(|problem| kind.place.error(format!("invalid kind: {problem}")))?;
        table.allow(if is_oauth { &OAUTH } else { &MSK_IAM })?;
        let (optional, required) =
            (|key| table.get(key).as_ref().map(Text::read).transpose(), |key| Text::read(&table.require(key)?));
        let kind = if is_oauth {
            let extensions = table.entries_of("extensions")?;
            Kind::OAuth {
                token_url: Setting::required(&table, "token_url", OAuth::parse_url)?,
                client: [required("client_id")?, required("client_secret")?],
                scope: optional("scope")?,
                extensions: extensions
                    .iter()
                    .map(|it| Ok((it.key.to_owned(), Text::read(it)?)))
                    .collect::<Result<_, ConfigError>>()?,
            }
        } else {
            let has_keys = MSK_IAM[2..5].iter().any(|key| table.get(key).is_some());
            Kind::MskIam {
                region: optional("region")?,
                keys: if has_keys { Some([required("access_key_id")?, required("secret_access_key")?]) } else { None },
                session_token: optional("session_token")?,
                instance_role: Setting::optional(&table, "instance_role", parse_boolean)?,
            }
        };
        Ok(Some(Section { place: table.place().clone(), kind }))
    }

    pub(super) fn resolve(&self, resolver: &Resolver, brokers: &str) -> Result<Login, ConfigError> {
        let filled = |text: &Text| Ok::<_, ConfigError>(text.resolve_filled(resolver)?.value);
        let optional = |text: &Option<Text>| text.as_ref().map(filled).transpose();
        Ok(match &self.kind {
            Kind::OAuth { token_url, client: [id, secret], scope, extensions } => Login::OAuth(OAuth {
                token_url: token_url.resolve(resolver)?.value,
                client_id: filled(id)?,
                client_secret: filled(secret)?,
                scope: optional(scope)?,
                extensions: extensions
                    .iter()
                    .map(|(name, it)| Ok((name.clone(), filled(it)?)))
                    .collect::<Result<_, ConfigError>>()?,
            }),
            Kind::MskIam { region, keys, session_token, instance_role } => {
                let credentials = |[id, secret]: &[Text; 2]| {
                    let session_token = optional(session_token)?;
                    Ok::<_, ConfigError>(Credentials {
                        access_key_id: filled(id)?,
                        secret_access_key: filled(secret)?,
                        session_token,
                    })
                };
                let region = optional(region)?.or_else(|| MskIam::region_of(brokers).map(str::to_owned));
                let is_name = |region: &String| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
                let unknown = || {
                    self.place
                        .error("the brokers' AWS region is not known")
                        .help("add one such as region = \"eu-west-1\"")
                };
                Login::MskIam(MskIam {
                    region: region.filter(is_name).ok_or_else(unknown)?,
                    credentials: keys.as_ref().map(credentials).transpose()?,
                    instance_role: resolver.get(instance_role)?.unwrap_or(false),
                })
            }
        })
    }
}
